#include "assay/backends/cpu/isa.h"

#include <array>
#include <cstdlib>
#include <string>

#include "assay/runtime/error.h"

namespace assay {

std::string_view name_of(Isa isa) {
  return std::array{"baseline", "avx2", "avx512"}.at(static_cast<std::size_t>(isa));
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::baseline};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back(Isa::avx512);
  }
#endif
  return isas;
}

Isa chosen_isa() {
  const std::vector<Isa> isas = supported_isas();
  const char* asked = std::getenv("ASSAY_ISA");
  if (asked == nullptr || *asked == '\0') return isas.back();
  std::string names;
  for (const Isa isa : isas) {
    if (name_of(isa) == asked) return isa;
    names += fmt::format(" {}", name_of(isa));
  }
  throw InputError("ASSAY_ISA is '{}', but this CPU runs only:{}", asked, names);
}

}  // namespace assay
