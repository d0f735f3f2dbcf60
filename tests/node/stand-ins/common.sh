# shellcheck shell=sh
# What the stand-ins share. Each is installed in /usr/bin without its ".sh".

set -eu

# Writes to the container's log and to the kernel's, which the tests read and which outlasts a reboot.
say() {
  echo "$*"
  echo "<2>gpu: $*" >/dev/kmsg
}

die() {
  say "$*"
  exit 1
}

# until_stopped COMMAND   waits for SIGTERM, and exits if COMMAND then succeeds
until_stopped() {
  # shellcheck disable=SC2064 # the command is known now
  trap "$1 && exit 0" TERM
  while :; do
    sleep 86400 &
    wait $! || true
  done
}

# api PATH [CURL_OPTION...]   with the pod's own account, so that its RBAC is tested
api() {
  account=/var/run/secrets/kubernetes.io/serviceaccount
  path=$1
  shift
  curl --fail --silent --show-error --retry 5 --retry-connrefused --cacert $account/ca.crt \
    --header "Authorization: Bearer $(cat $account/token)" "$@" "https://$KUBERNETES_SERVICE_HOST/api/v1/$path"
}

# value_of KEY   from the indented JSON that the API server sends to curl
value_of() { sed -n "s|^ *\"$1\": \"\(.*\)\",*\$|\1|p"; }

is_loaded() { [ -f "/sys/module/$1/refcnt" ]; }

has_wanted_module() {
  is_loaded nvidia && [ -n "${DRIVER_CONFIG_DIGEST:-}" ] && [ -f /run/nvidia/nvidia-driver.state ] &&
    [ "$(cat /run/nvidia/nvidia-driver.state)" = "$DRIVER_CONFIG_DIGEST" ]
}

unmount_driver_root() {
  while grep -q ' /run/nvidia/driver ' /proc/mounts; do umount -l /run/nvidia/driver || return; done
}
