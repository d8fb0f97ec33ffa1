#include "assay/backends/backends.h"

#include <algorithm>
#include <array>

#include "assay/backends/native/native.h"
#include "assay/backends/portable/portable.h"
#include "assay/backends/xnnpack/xnnpack.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/cpu.h"

namespace assay {

std::span<const Backend> backends() {
  // In the order of preference; the last runs everything.
  static const std::array list{
      native_backend,
      xnnpack_backend,
      portable_backend,
  };
  return list;
}

const Backend& find_backend(std::string_view name) {
  std::string names;
  for (const Backend& backend : backends()) {
    if (backend.name == name) return backend;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", backend.name);
  }
  throw InputError("back end '{}' is not one of {}", name, names);
}

const Backend& default_backend(const Recipe& recipe) {
  return *std::ranges::find_if(backends(),
                               [&](const Backend& backend) { return !backend.unsupported(recipe); });
}

Session open_session(const std::filesystem::path& program, int threads) {
  auto loaded = std::make_shared<const Program>(program);
  const Backend& backend = find_backend(loaded->recipe().backend);
  if (const auto reason = backend.unsupported(loaded->recipe())) {
    throw InputError("{}: cannot run on {}: {}", program.string(), backend.name, *reason);
  }
  return {std::move(loaded), backend, threads == 0 ? default_threads() : threads};
}

}  // namespace assay
