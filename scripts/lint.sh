#!/bin/sh
# Runs the formatters and linters. The arguments are the compiler's flags.
set -eu
python=$(scripts/python.sh lint clang-format==19.1.7 clang-tidy==22.1.8 ruff==0.14.0 mypy==1.18.2 numpy)
tools=$(dirname "$python")

git ls-files -z '*.cpp' '*.h' | xargs -0 "$tools/clang-format" --dry-run --Werror
"$tools/ruff" format --check --quiet
"$tools/ruff" check --quiet
"$tools/mypy"
# clang-tidy lacks OpenMP's header; GCC's declares the same functions. libstdc++ 12 calls functions that it deprecates.
omp=$(mktemp -d)
trap 'rm -r "$omp"' EXIT
sed 's/__malloc__ (omp_free)/__malloc__/' "$(g++ -print-file-name=include/omp.h)" >"$omp/omp.h"
git ls-files '*.cpp' | xargs -P "$(getconf _NPROCESSORS_ONLN)" -I{} "$tools/clang-tidy" --quiet {} -- "$@" -isystem "$omp" -Wno-deprecated-declarations
