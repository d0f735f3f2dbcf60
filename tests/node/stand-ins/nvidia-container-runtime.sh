#!/bin/sh
# Runs on the node in the place of runc. A container that asks for GPUs gets the driver's nvidia-smi, or does not start.
set -eu
previous=
for argument; do
  if [ "$previous" = --bundle ] && grep -q '"NVIDIA_VISIBLE_DEVICES=all"' "$argument/config.json"; then
    cp /run/nvidia/driver/usr/bin/nvidia-smi "$argument/rootfs/usr/bin/"
  fi
  previous=$argument
done
exec runc "$@"
