#!/usr/bin/env bash
# Builds the worker that Assay pushes to devices of one platform, with the native and xnnpack back ends. From then
# on, every build of Assay keeps it up to date.
# usage: build_device_worker.sh [linux-aarch64 | linux-x86_64 | android-aarch64]
set -euo pipefail
exec >&2

root=$(cd "$(dirname "$0")/.." && pwd)
platform=${1:-linux-aarch64}
toolchain=$root/cmake/devices/$platform.cmake
xnnpack=${XDG_CACHE_HOME:-$HOME/.cache}/assay/xnnpack-$platform

case $platform in
  "linux-$(uname -m)") compiler=g++ ;;
  linux-aarch64) compiler=g++-aarch64-linux-gnu ;;
  linux-x86_64) compiler=g++-x86-64-linux-gnu ;;
  android-aarch64) compiler=g++ && : "${ANDROID_NDK_HOME:?set it to an Android NDK}" ;;
  *)
    echo "There is no worker for $platform; choose linux-aarch64, linux-x86_64 or android-aarch64"
    exit 2
    ;;
esac
"$root/scripts/setup.sh" "$compiler" debian-archive-keyring dpkg-dev python3

if [[ ! -e $xnnpack/complete ]]; then
  echo "Building XNNPACK for $platform once, which takes a few minutes; the log is $xnnpack.log"
  mkdir -p "$xnnpack"
  # The back end uses none of the half-precision or SME kernels.
  "$root/scripts/build_xnnpack.sh" "$xnnpack" --toolchain "$toolchain" \
    -DXNNPACK_ENABLE_ARM_{FP16_SCALAR,FP16_VECTOR,BF16,SME,SME2}=OFF -DCMAKE_C{,XX}_FLAGS_RELEASE="-O2 -DNDEBUG" \
    >"$xnnpack.log" 2>&1 || echo "XNNPACK could not be built, so this worker will skip xnnpack cells"
fi
"$root/scripts/build.sh" "device-worker-$platform"
