#!/bin/sh
# Prints the path of a Python that has the given packages, in an environment of that name under build/.
set -eu
environment=build/python/$1
shift
if [ ! -x "$environment/bin/pip" ]; then
  python3 -c 'import ensurepip' 2>/dev/null || scripts/dependencies.sh python >&2
  python3 -m venv "$environment" >&2
fi
"$environment/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
echo "$environment/bin/python"
