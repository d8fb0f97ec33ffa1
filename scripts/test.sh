#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the C++ tests.
# usage: test.sh [ARGUMENT...]    (passed to ctest, as in: test.sh -R runtime)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/build.sh"
exec ctest --test-dir "${ASSAY_BUILD:-$root/build}" --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
