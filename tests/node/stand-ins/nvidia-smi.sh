#!/bin/sh
# Only the driver's container installs this, and the NVIDIA runtime copies it from there.
set -eu
read -r loaded </proc/driver/nvidia/version
if [ "$loaded" != @VERSION@ ]; then
  echo "The libraries are of version @VERSION@, and the kernel module is of $loaded." >&2
  exit 18
fi
echo "GPU 0: a stand-in with driver $loaded"
