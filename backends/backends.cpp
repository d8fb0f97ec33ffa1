#include "assay/backends/backends.h"

#include <algorithm>
#include <vector>

#include "assay/backends/coreml/coreml.h"
#include "assay/backends/native/native.h"
#include "assay/backends/portable/portable.h"
#include "assay/backends/qnn/qnn.h"
#include "assay/backends/vulkan/vulkan.h"
#include "assay/backends/xnnpack/xnnpack.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/cpu.h"

namespace assay {
namespace {

std::vector<Backend>& registry() {
  // In the order of preference. `portable` runs everything, so those after it are never the default.
  static std::vector list{
      native_backend, xnnpack_backend, portable_backend, vulkan_backend, qnn_backend, coreml_backend,
  };
  return list;
}

}  // namespace

std::span<const Backend> backends() { return registry(); }

void add_backend(const Backend& backend) {
  if (std::ranges::count(registry(), backend.name, &Backend::name) > 0)
    throw InputError("there is already a back end named '{}'", backend.name);
  registry().push_back(backend);
}

const Backend& find_backend(std::string_view name) {
  std::string names;
  for (const Backend& backend : backends()) {
    if (backend.name == name) return backend;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", backend.name);
  }
  throw InputError("back end '{}' is not one of {}", name, names);
}

std::optional<std::string> cannot_run(const Recipe& recipe) {
  const Backend& backend = find_backend(recipe.backend);
  if (auto reason = backend.unsupported(recipe)) return reason;
  return backend.unavailable != nullptr ? backend.unavailable() : std::nullopt;
}

const Backend& default_backend(const Recipe& recipe) {
  return *std::ranges::find_if(backends(),
                               [&](const Backend& backend) { return !backend.unsupported(recipe); });
}

Session open_session(const std::filesystem::path& program, int threads) {
  auto loaded = std::make_shared<const Program>(program);
  const Backend& backend = find_backend(loaded->recipe().backend);
  if (const auto reason = cannot_run(loaded->recipe())) {
    throw InputError("{}: cannot run on {}: {}", program.string(), backend.name, *reason);
  }
  return {std::move(loaded), backend, threads == 0 ? default_threads() : threads};
}

}  // namespace assay
