#!/bin/sh
# Holds a pod's namespaces. A plain `sleep` would ignore SIGTERM, and so hold up a reboot.
# shellcheck source=common.sh
. /usr/bin/common

until_stopped true
