#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace assay {

/// The instruction sets that each *.simd.cpp is compiled for. The baseline is SSE2 or NEON.
enum class Isa : std::uint8_t { baseline, avx2, avx_vnni, avx512, neon_dot, neon_i8mm };

std::string_view name_of(Isa isa);

/// Those that this CPU runs, slowest first.
std::vector<Isa> supported_isas();

/// The fastest, or the one that $ASSAY_ISA names. Throws InputError when this CPU lacks that one.
Isa chosen_isa();

/// A table of functions. Each compilation of a *.simd.cpp defines this for its own instruction set.
template <class Table, Isa isa>
Table compiled();

template <class Table>
Table compiled_for([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::avx2) return compiled<Table, Isa::avx2>();
  if (isa == Isa::avx_vnni) return compiled<Table, Isa::avx_vnni>();
  if (isa == Isa::avx512) return compiled<Table, Isa::avx512>();
#elif defined(__aarch64__)
  if (isa == Isa::neon_dot) return compiled<Table, Isa::neon_dot>();
  if (isa == Isa::neon_i8mm) return compiled<Table, Isa::neon_i8mm>();
#endif
  return compiled<Table, Isa::baseline>();
}

}  // namespace assay
