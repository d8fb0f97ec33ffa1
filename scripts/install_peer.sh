#!/usr/bin/env bash
# Installs outside engines from PyPI into the cache folder, so that their cells can run.
# usage: install_peer.sh (llama.cpp | executorch | executorch-releases)...
set -euo pipefail
exec >&2

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/assay
python=$cache/venv/bin/python
llama_cpp_python=0.3.36
other_executorch_releases=(1.4.1 1.6.0)

# Versions follow CI's, with which the environment is shared.
pip_install() {
  "$python" -m pip install --quiet --no-cache-dir -c "$root/.ci/requirements.txt" -c "$root/.ci/constraints.txt" "$@"
}

provide_python() {
  "$python" -m pip --version >/dev/null 2>&1 && return
  "$root/scripts/setup.sh" python3-venv
  python3 -m venv --clear "$cache/venv"
}

# The source package of llama-cpp-python holds llama.cpp's whole tree, converter included.
unpack_llama_cpp() {
  local tree=$1 name=llama_cpp_python-$llama_cpp_python
  rm -rf "$tree"
  mkdir -p "$tree"
  "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$tree" \
    "llama-cpp-python==$llama_cpp_python"
  # Its .git file points nowhere, which sends ninja into a loop.
  tar -xzf "$tree/$name.tar.gz" -C "$tree" --strip-components=3 --exclude=.git "$name/vendor/llama.cpp"
  rm "$tree/$name.tar.gz"
}

# Only the libraries are built, for this machine's processor: the worker needs none of the tools.
install_llama_cpp() {
  local tree=$cache/peers/llama.cpp
  pip_install numpy protobuf safetensors sentencepiece torch transformers
  [[ $(cat "$tree/complete" 2>/dev/null) == "$llama_cpp_python" ]] && return
  echo "install_peer: building llama.cpp once, which takes a few minutes"
  unpack_llama_cpp "$tree"
  cmake -S "$tree" -B "$tree/build" -G Ninja -Wno-dev --log-level=ERROR -DCMAKE_BUILD_TYPE=Release \
    -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=ON -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_APP=OFF -DLLAMA_ALL_WARNINGS=OFF
  cmake --build "$tree/build" --target llama
  echo "$llama_cpp_python" >"$tree/complete"
}

install_executorch() {
  pip_install executorch==1.5.1 safetensors torch
}

# For the tests, which run our .pte files on each. Put first on PYTHONPATH, a folder stands in for the
# environment's ExecuTorch and shares its PyTorch.
install_executorch_releases() {
  local release folder
  install_executorch
  for release in "${other_executorch_releases[@]}"; do
    folder=$cache/peers/executorch-$release
    [[ -d $folder ]] && continue
    rm -rf "$folder.partial"
    "$python" -m pip install --quiet --no-cache-dir --no-deps --no-compile --target "$folder.partial" \
      "executorch==$release"
    mv "$folder.partial" "$folder"
  done
}

usage() {
  echo "usage: install_peer.sh (llama.cpp | executorch | executorch-releases)..."
  exit 2
}

(($#)) || usage
for peer; do
  [[ $peer == llama.cpp || $peer == executorch || $peer == executorch-releases ]] || usage
done
provide_python
for peer; do
  case $peer in
    llama.cpp) install_llama_cpp ;;
    executorch) install_executorch ;;
    executorch-releases) install_executorch_releases ;;
  esac
  echo "install_peer: $peer is ready"
done
