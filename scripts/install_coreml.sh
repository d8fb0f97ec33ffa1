#!/usr/bin/env bash
# Installs what the coreml back end needs: protozero to write a package, and coremltools to measure one.
# Build again afterwards. usage: install_coreml.sh
set -euo pipefail
exec >&2

root=$(cd "$(dirname "$0")/.." && pwd)
environment=${XDG_CACHE_HOME:-$HOME/.cache}/assay/coreml

"$root/scripts/setup.sh" libprotozero-dev python3-venv

# An environment of its own, because coremltools' definitions of operations fail on the NumPy that CI uses.
"$environment/bin/python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear "$environment"
"$environment/bin/python" -m pip install --quiet --no-cache-dir -c "$root/.ci/constraints.txt" coremltools numpy==2.2.6
echo "install_coreml: ready; build again to add the back end"
