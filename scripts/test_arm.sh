#!/usr/bin/env bash
# Cross-builds the kernels for aarch64 and runs their conformance suite under qemu, on three CPU models.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=${ASSAY_BUILD:-$root/build}/aarch64

"$root/scripts/setup.sh" g++-aarch64-linux-gnu googletest qemu-user
cmake -S "$root/tests/cross" -B "$build" -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
cmake --build "$build" --parallel "$(nproc)"

# Each model must lead to its own kernels. The oldest also shows that no newer instruction is in shared code.
for pair in cortex-a53:baseline cortex-a76:neon_dot max:neon_i8mm; do
  cpu=${pair%:*} isa=${pair#*:}
  echo "aarch64, emulated $cpu: $isa"
  ASSAY_EXPECTED_ISA=$isa qemu-aarch64 -cpu "$cpu" "$build/conformance" --gtest_brief=1 \
    --gtest_filter="*/native_$isa:Isa.*:ThreadPool.*"
done
