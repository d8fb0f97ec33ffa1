#include "assay/backends/cpu/isa.h"

#include <array>
#include <string>

#include "assay/runtime/error.h"
#include "assay/runtime/platform/environment.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace assay {

std::string_view name_of(Isa isa) {
  return std::array{"baseline", "avx2", "avx_vnni", "avx512", "neon_dot", "neon_i8mm"}.at(
      static_cast<std::size_t>(isa));
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::baseline};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back(Isa::avx2);
  // Not every compiler's __builtin_cpu_supports knows AVX-VNNI.
  std::array<unsigned, 4> words{};
  if (__get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]) != 0 && (words[0] & 1U << 4) != 0) {
    isas.push_back(Isa::avx_vnni);
  }
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back(Isa::avx512);
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return isas;
  isas.push_back(Isa::neon_dot);
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) isas.push_back(Isa::neon_i8mm);
#endif
  return isas;
}

Isa chosen_isa() {
  static const std::vector<Isa> isas = supported_isas();
  const std::string asked = environment("ASSAY_ISA");
  if (asked.empty()) return isas.back();
  std::string names;
  for (const Isa isa : isas) {
    if (name_of(isa) == asked) return isa;
    names += fmt::format(" {}", name_of(isa));
  }
  throw InputError("ASSAY_ISA is '{}', but this CPU runs only:{}", asked, names);
}

}  // namespace assay
