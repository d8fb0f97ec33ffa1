#!/usr/bin/env bash
# Builds Debian 13's XNNPACK source package into PREFIX, as static libraries.
# Debian 12's own XNNPACK predates the dynamically quantized and blockwise kernels.
# usage: build_xnnpack.sh PREFIX [CMAKE_OPTION...]    (such as a toolchain file)
set -euo pipefail

prefix=${1:?usage: build_xnnpack.sh PREFIX [CMAKE_OPTION...]}
options=("${@:2}")
[[ -e $prefix/complete ]] && exit 0

scripts=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
"$scripts/trixie_apt.sh" "$work" deb-src source xnnpack cpuinfo pthreadpool fxdiv >/dev/null

build() {
  local name=$1
  shift
  cmake -S "$name"-*/ -B "build_$name" -G Ninja -Wno-dev --log-level=ERROR -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF \
    --no-warn-unused-cli -DCMAKE_C_FLAGS="-w -Wno-incompatible-pointer-types" -DCMAKE_CXX_FLAGS=-w \
    "${options[@]}" "$@"
  cmake --build "build_$name"
  cmake --install "build_$name" >/dev/null
}

install -D -t "$prefix/include" fxdiv-*/include/fxdiv.h
build cpuinfo -DCPUINFO_LIBRARY_TYPE=static -DCPUINFO_BUILD_TOOLS=OFF -DCPUINFO_BUILD_UNIT_TESTS=OFF \
  -DCPUINFO_BUILD_MOCK_TESTS=OFF -DCPUINFO_BUILD_BENCHMARKS=OFF -DCPUINFO_LOG_LEVEL=fatal
build pthreadpool -DPTHREADPOOL_LIBRARY_TYPE=static -DPTHREADPOOL_BUILD_TESTS=OFF \
  -DPTHREADPOOL_BUILD_BENCHMARKS=OFF -DCMAKE_C_STANDARD_INCLUDE_DIRECTORIES="$prefix/include"
build xnnpack -DXNNPACK_LIBRARY_TYPE=static -DXNNPACK_USE_SYSTEM_LIBS=ON -DXNNPACK_BUILD_TESTS=OFF \
  -DXNNPACK_BUILD_BENCHMARKS=OFF -DXNNPACK_BUILD_ALL_MICROKERNELS=OFF -DXNNPACK_ENABLE_KLEIDIAI=OFF \
  -DCPUINFO_SOURCE_DIR="$prefix" -DPTHREADPOOL_SOURCE_DIR="$prefix" -DFXDIV_SOURCE_DIR="$prefix"
touch "$prefix/complete"
