#!/usr/bin/env bash
# Installs what is missing and builds in $ASSAY_BUILD (default: build/). Its output goes to standard error.
# usage: build.sh [TARGET...]    (default: all)
set -euo pipefail
exec >&2

root=$(cd "$(dirname "$0")/.." && pwd)
build=${ASSAY_BUILD:-$root/build}

"$root/scripts/setup.sh"

# As a variable, the generator yields to the one that an existing build folder already uses.
if command -v ninja >/dev/null; then
  export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
fi
# Configuring every time finds an XNNPACK that has arrived since the last build.
cmake -S "$root" -B "$build" --log-level=WARNING ${ASSAY_XNNPACK_ROOT:+"-DASSAY_XNNPACK_ROOT=$ASSAY_XNNPACK_ROOT"}
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}"
