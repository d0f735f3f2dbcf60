#!/bin/bash
# Runs scripts/check-includes.sh on made-up trees.
set -euo pipefail
script=$(realpath "$(dirname "$0")/../../scripts/check-includes.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
status=0

# Makes a tree in which the second line of FILE includes HEADER, and checks it.
run_on() {
  local tree
  tree=$(mktemp -d -p "$work")
  mkdir -p "$tree/$(dirname "$1")" "$tree/actors"
  touch "$tree/actors/shell.hpp"
  printf '#pragma once\n#include %s\n' "$2" >"$tree/$1"
  "$script" "$tree" 2>&1
}

passes() {
  local said
  said=$(run_on "$1" "$2") && [[ -z $said ]] && return
  echo "$1 should be allowed to include $2, but: $said"
  status=1
}

fails() {
  local said
  ! said=$(run_on "$1" "$2") && [[ $said == "$1:$3"* ]] && return
  echo "$1 including $2 should fail with \"$1:$3\", but the script said: $said"
  status=1
}

passes base/a.hpp '"base/b.hpp"'
passes kube/api/a.cpp '"kube/model/resource.hpp"'
passes rules/driver/render/a.cpp '"kube/model/resource.hpp"'
passes rules/pools/a.cpp '"rules/driver/render/render.hpp"'
passes rules/model/a.cpp '<map>'
passes informers/a.cpp '<simdjson.h>'
passes actors/a.cpp '<caf/all.hpp>'
passes tests/sim/a.cpp '<caf/all.hpp>'
passes build/a.cpp '"anything.hpp"'

fails base/a.hpp '"kube/model/resource.hpp"' '2: includes kube/model/resource.hpp, but base/ may include only'
fails kube/model/a.hpp '"kube/http/transport.hpp"' '2: includes kube/http/transport.hpp, but kube/model/ may'
fails rules/model/a.cpp '"kube/api/gateway.hpp"' '2: includes kube/api/gateway.hpp, but rules/model/ may'
fails rules/pools/a.cpp '"rules/upgrade/need.hpp"' '2: includes rules/upgrade/need.hpp, but rules/pools/ may'
fails reports/a.cpp '"informers/store.hpp"' '2: includes informers/store.hpp, but reports/ may'
fails base/a.hpp '"base/../actors/shell.hpp"' '2: includes base/../actors/shell.hpp, but base/ may'
fails base/a.hpp '<actors/shell.hpp>' '2: includes actors/shell.hpp, but base/ may'
fails cli/a.cpp '<caf/all.hpp>' '2: includes caf/all.hpp, but only these may include CAF'
fails tests/unit/a.cpp '<caf/all.hpp>' '2: includes caf/all.hpp, but only these may include CAF'
fails rules/fleet/a.cpp '<mutex>' '2: includes mutex, but these include no I/O library'
fails reports/a.cpp '<spdlog/spdlog.h>' '2: includes spdlog/spdlog.h, but these include no I/O library'
fails rules/new/a.cpp '<map>' '1: the table in scripts/check-includes.sh has no row for rules/new/'
fails new/a.cpp '<map>' '1: the table in scripts/check-includes.sh has no row for new/'
exit $status
