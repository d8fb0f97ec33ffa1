#!/usr/bin/env bash
# Cross-builds the aarch64 worker and runs its kernels' conformance suite under qemu, on three CPU models.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=${ASSAY_BUILD:-$root/build}/devices/linux-aarch64

"$root/scripts/setup.sh" googletest qemu-user
"$root/scripts/build_device_worker.sh" linux-aarch64
cmake --build "$build" --parallel "$(nproc)" --target conformance

# Each model must lead to its own kernels. The oldest also shows that no newer instruction is in shared code.
for pair in cortex-a53:baseline cortex-a76:neon_dot max:neon_i8mm; do
  cpu=${pair%:*} isa=${pair#*:}
  echo "aarch64, emulated $cpu: $isa"
  ASSAY_EXPECTED_ISA=$isa qemu-aarch64 -cpu "$cpu" "$build/conformance" --gtest_brief=1 \
    --gtest_filter="*/native_$isa:Isa.*:ThreadPool.*"
done
