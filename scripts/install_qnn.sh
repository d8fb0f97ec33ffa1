#!/usr/bin/env bash
# Installs what the qnn back end needs into the cache folder: Qualcomm's plugin and ONNX Runtime from PyPI, and
# ONNX Runtime's headers from conda-forge. Build again afterwards. usage: install_qnn.sh
set -euo pipefail
exec >&2

root=$(cd "$(dirname "$0")/.." && pwd)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/assay/qnn
wheels=(onnxruntime-qnn==2.7.0 onnxruntime==1.32.0)
# No wheel has the headers, and conda-forge's own library needs a newer libstdc++ than Debian 12 has.
headers='onnxruntime-cpp=1.24.2=*cpu'

install_libraries() {
  python3 -m venv "$work/venv"
  "$work/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-compile \
    --no-deps --only-binary :all: --python-version 3.11 --target "$work/wheels" "${wheels[@]}"
  mv "$work"/wheels/onnxruntime_qnn* "$work/qnn"
  mv "$work"/wheels/onnxruntime/capi/libonnxruntime.so.1* "$work/qnn/libonnxruntime.so"
}

install_headers() {
  "$conda" create --yes --quiet --no-deps --prefix "$work/conda" --override-channels --channel conda-forge "$headers"
  cp -R "$work/conda/include/onnxruntime/core/session" "$work/qnn/include"
}

"$root/scripts/setup.sh" libprotozero-dev python3-venv

versions="${wheels[*]} $headers"
if [[ $(cat "$prefix/complete" 2>/dev/null) != "$versions" ]]; then
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "install_qnn: ONNX Runtime's headers come from conda-forge; install micromamba, and run this again"
    exit 1
  fi
  mkdir -p "$(dirname "$prefix")"
  work=$(mktemp -d "$prefix.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  mkdir "$work/qnn"
  install_libraries
  install_headers
  echo "$versions" >"$work/qnn/complete"
  rm -rf "$prefix"
  mv "$work/qnn" "$prefix"
fi
echo "install_qnn: Qualcomm's libraries are under its own licence, $prefix/onnxruntime_qnn/Qualcomm_LICENSE.pdf"
echo "install_qnn: ready; build again to add the back end"
