#!/bin/sh
# Runs an example of each dialect. The argument is the build folder.
set -eu
build=${1:-build}
examples=$(dirname "$0")

show() {
  printf '\n$ assay %s\n' "$*"
  "$build/assay" "$@"
}

show info "$examples/first-mil/model.mil"
show run "$examples/first-mil/model.mil" --seed 1 --dump '*' -o "$build/demo/mil" -v
show run "$examples/first-relax/model.py" --seed 1 --dim n=4 -o "$build/demo/relax" -v
show run "$examples/sharded-llama/model.py" --func sharded --ranks 2 --dim heads=2 --seed 1 -o "$build/demo/sharded" -v
