#!/usr/bin/env bash
# Runs the thread pool's tests under TSan. Then builds with Clang, and runs the unit tests under ASan and UBSan.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=${ASSAY_BUILD:-$root/build}

"$root/scripts/setup.sh" clang-19 libclang-rt-19-dev llvm-19
"$root/scripts/build.sh" thread_pool_tsan
# GCC 12's TSan cannot start in the wider address space of newer kernels.
setarch --addr-no-randomize "$build/thread_pool_tsan" --gtest_brief=1 --gtest_filter='ThreadPool.*'

cmake -S "$root" -B "$build/sanitized" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-19 -DASSAY_SANITIZE=ON
cmake --build "$build/sanitized" --parallel "$(nproc)" --target {runtime,backends,exporters,results,harness}_tests fuzzer
# A GPU's driver is not ours to check, and no process with ASan's shadow memory starts under a memory cap.
capped='*.ExportsManySmallTensorsInLittleMemory:*.CallsACellPastItsCapOutOfMemory:*.ShowGivesCommandsThatWork'
GTEST_FILTER="-*Vulkan*:*vulkan*:$capped" ctest --test-dir "$build/sanitized" --output-on-failure --parallel "$(nproc)" \
  --tests-regex '^(runtime|backends|exporters|results|harness)$'
