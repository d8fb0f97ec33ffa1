#include "assay/harness/models/locate.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <memory>

#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/commands.h"
#include "assay/harness/cli/stack/output.h"

namespace assay {
namespace {

struct LocateFlags {
  std::string model;
  bool json = false;
};

Exit run(const LocateFlags& flags) {
  const std::string path = std::filesystem::absolute(locate_model(flags.model));
  if (flags.json) {
    print_json({{"path", path}});
  } else {
    fmt::print("{}\n", path);
  }
  return Exit::success;
}

}  // namespace

Command locate_command() {
  const auto flags = std::make_shared<LocateFlags>();
  return {"locate",
          "Print where a model's checkpoint is, downloading it if need be",
          "assay locate HuggingFaceTB/SmolLM2-135M-Instruct",
          {{"MODEL", &flags->model, "A folder, a Hugging Face name, bundled or random:SHAPE", true},
           json_option(flags->json)},
          [flags] { return run(*flags); }};
}

}  // namespace assay
