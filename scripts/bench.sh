#!/bin/bash
# bench.sh BUILD [ARGUMENT...]: runs the programs of bench/ one after another, on a machine that should be idle.
set -euo pipefail
build=$1
shift
for program in "$build"/*bench*; do
  [[ -f $program && -x $program ]] || continue
  echo "== $program"
  "$program" "$@"
done
