#include "assay/harness/worker/resident_code.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>

namespace assay {

void make_code_resident() {
  const auto populate = [](dl_phdr_info* object, std::size_t /*size*/, void* /*data*/) {
    const auto page = static_cast<std::uintptr_t>(getpagesize());
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD) continue;
      const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      // Linux before 5.14 refuses, and its peaks only vary more.
      madvise(reinterpret_cast<void*>(start / page * page),  // NOLINT(performance-no-int-to-ptr)
              start % page + segment.p_filesz, MADV_POPULATE_READ);
    }
    return 1;  // The executable comes first. Its libraries are the same files for every build.
  };
  dl_iterate_phdr(populate, nullptr);
}

}  // namespace assay
