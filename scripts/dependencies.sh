#!/bin/sh
# Checks that the compiler and libraries are there. On Debian and Ubuntu it installs those that are not.
set -eu

missing=""
need() { # the package, then a header that it provides
  if ! printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$2" |
    ${CXX:-g++} -x c++ -E -fopenmp -isystem /usr/include/eigen3 ${CPPFLAGS:-} - >/dev/null 2>&1; then
    missing="$missing $1"
  fi
}

need g++ omp.h
need libeigen3-dev Eigen/Core
need nlohmann-json3-dev nlohmann/json.hpp
need doctest-dev doctest/doctest.h
need libcli11-dev CLI/CLI.hpp
need libfmt-dev fmt/core.h
need libsleef-dev sleef.h
need libxxhash-dev xxhash.h
need libzip-dev zip.h
need libmodpbase64-dev modp_b64.h
need libprotozero-dev protozero/pbf_reader.hpp
if [ "${1:-}" = mpi ]; then
  command -v mpicc >/dev/null && command -v mpirun >/dev/null || missing="$missing libopenmpi-dev openmpi-bin"
fi
[ "${1:-}" != python ] || missing="$missing python3-venv"
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "assay needs these packages (their Debian names):$missing" >&2
  echo "Install your system's equivalents. If their headers are in an unusual place, set CPPFLAGS and LDFLAGS." >&2
  exit 1
fi
echo "Installing:$missing"
as_root=""
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086  # the list is meant to split
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
