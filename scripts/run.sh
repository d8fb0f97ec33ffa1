#!/usr/bin/env bash
# Installs what is missing, builds Assay and runs it.
# usage: run.sh [ARGUMENT...]    (passed to assay; default: run smoke)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
# Status 1 would mean a regression to the caller; 3 says that the infrastructure failed.
"$root/scripts/build.sh" assay || exit 3

(($#)) || set -- run smoke
exec "${ASSAY_BUILD:-$root/build}/assay" "$@"
