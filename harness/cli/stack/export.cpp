#include "assay/exporters/export.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "assay/backends/coreml/package_folder.h"
#include "assay/exporters/transforms/transforms.h"
#include "assay/harness/cli/progress_display.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/commands.h"
#include "assay/harness/cli/stack/export_check.h"
#include "assay/harness/cli/stack/export_flags.h"
#include "assay/harness/cli/stack/output.h"
#include "assay/harness/models/locate.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/platform/memory.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

bool is_coreml_package(const Recipe& recipe) {
  return recipe.backend == "coreml" && recipe.option("coreml_output") == "package";
}

fs::path output_path(const ExportFlags& flags, const Recipe& recipe) {
  const bool is_package = is_coreml_package(recipe);
  if (!flags.output_name.empty()) {
    const fs::path named = fs::path(flags.output_folder) / flags.output_name;
    return is_package ? PackageFolder::checked_name(named) : named;
  }
  fs::path model = fs::absolute(flags.checkpoint).lexically_normal();
  if (!model.has_filename()) model = model.parent_path();
  return fs::path(flags.output_folder) / (fs::is_regular_file(model) ? model.stem() : model.filename())
                                             .concat(is_package ? PackageFolder::extension : ".assay");
}

/// Empty when there is none.
fs::path tokenizer_file(const ExportFlags& flags, const Checkpoint& checkpoint) {
  if (flags.tokenizer.empty()) return checkpoint.tokenizer().value_or("");
  if (const auto file = Tokenizer::locate(flags.tokenizer)) return *file;
  throw InputError("{}: no tokenizer there", flags.tokenizer);
}

std::unique_ptr<Tokenizer> tokenizer_for_calibration(const ExportOptions& options) {
  if (options.tokenizer.empty())
    throw InputError("calibration needs a tokenizer; name one with --tokenizer_path");
  return Tokenizer::load(options.tokenizer);
}

/// Throws InputError when the program fails, unless the user wants it anyway.
void judge(const ExportFlags& flags, const CheckReport& report, const Manifest& manifest) {
  const std::optional<std::string> fault = fault_of(report, manifest);
  if (!fault) return;
  if (!flags.keep_inaccurate) {
    throw InputError(
        "the program failed its check, and nothing was written: {}. Calibrate on more text, or give that "
        "layer more bits with --precision; --keep_inaccurate writes it anyway",
        *fault);
  }
  note("keeping a program that failed its check: " + *fault);
}

struct CheckedExport {
  ExportResult result;
  std::optional<CheckReport> check;
};

CheckedExport export_calibrated(const ExportFlags& flags, const Checkpoint& checkpoint, ExportOptions options,
                                const fs::path& output) {
  const std::unique_ptr<Tokenizer> tokenizer = tokenizer_for_calibration(options);
  const Calibration calibration = flags.calibration.run(checkpoint, *tokenizer, options);
  options.calibration = &calibration;

  CheckedExport exported;
  const auto check = [&](const Program& program) {
    const int positions = checkpoint.config().max_positions;
    const int count = positions > 0 ? std::min(flags.check_tokens, positions) : flags.check_tokens;
    exported.check = check_program(program, checkpoint, held_out_tokens(*tokenizer, calibration, count),
                                   options.threads, options.progress);
    judge(flags, *exported.check, program.manifest());
  };
  if (flags.check_tokens > 0) options.check = check;
  exported.result = export_program(checkpoint, options, output);
  return exported;
}

/// Refuses what would otherwise fail, or do harm, after minutes of work.
void check_export(const ExportFlags& flags, const Checkpoint& checkpoint, const ExportOptions& options,
                  const fs::path& output) {
  if (flags.shared_embedding && !checkpoint.config().tied) {
    throw InputError("--use_shared_embedding: {} has a head that differs from its embedding",
                     flags.checkpoint);
  }
  if (flags.shared_embedding && rotates_residual(options.recipe)) {
    throw InputError(
        "--use_shared_embedding: rotating the residual stream unties the head; add --transforms smooth");
  }
  require_between("--check_tokens", flags.check_tokens, 0);
  plan_export(checkpoint.config(), options.recipe);
  std::vector<fs::path> inputs = checkpoint.files();
  inputs.insert(inputs.end(), {flags.params, options.tokenizer, checkpoint.tokenizer().value_or(""),
                               flags.calibration.file.value_or("")});
  protect_inputs(output, inputs);
  if (is_coreml_package(options.recipe)) {
    const PackageFolder replaceable(output);
  } else {
    const OutputFile writable(output);
  }
}

void print_notes(const ExportFlags& flags, const ExportResult& result, const fs::path& output) {
  for (const std::string& message : result.notes) note(message);
  const Recipe& recipe = result.manifest.recipe;
  if (flags.group_size && !recipe.settings().contains("group_size")) {
    note(fmt::format("--group_size has no effect: qmode {} has no groups", recipe.qmode));
  }
  if (output.extension() == ".pte" && !recipe.settings().contains("container")) {
    note(fmt::format("{} is in Assay's own format, which ExecuTorch cannot load; for that, export with -X",
                     output.string()));
  }
}

void print_result(const ExportFlags& flags, const CheckedExport& exported, const fs::path& output,
                  double seconds) {
  const auto& [result, check] = exported;
  const Manifest& manifest = result.manifest;
  if (flags.json) {
    Json json = program_json(output, result.file_bytes, manifest);
    json["export_ms"] = 1000 * seconds;
    json["export_peak_bytes"] = memory_use().peak;
    if (check) json["check"] = check_json(*check);
    return print_json(json);
  }
  fmt::print("Wrote {} for {}: {}, {:.2f} bits per weight, in {}\n", printable(output.string()),
             manifest.recipe.backend, format_bytes(result.file_bytes), bits_per_weight(manifest.graph),
             format_value(1000 * seconds, "ms"));
  if (flags.verbose) print_field("Recipe", format_settings(manifest.recipe.settings()));
  if (check) print_check(*check);
}

Exit run(const ExportFlags& flags) {
  ProgressDisplay progress;
  ExportOptions options{.recipe = flags.recipe(),
                        .metadata = flags.metadata,
                        .threads = checked_threads(flags.threads),
                        .progress = progress.callback()};
  const fs::path model = locate_model(flags.checkpoint);
  const Stopwatch stopwatch;
  const std::unique_ptr<Checkpoint> checkpoint = Checkpoint::open(model, flags.params);
  options.tokenizer = tokenizer_file(flags, *checkpoint);
  const fs::path output = output_path(flags, options.recipe);
  check_export(flags, *checkpoint, options, output);

  const CheckedExport exported = flags.calibration.has_data() || options.recipe.needs_calibration()
                                     ? export_calibrated(flags, *checkpoint, options, output)
                                     : CheckedExport{export_program(*checkpoint, options, output)};
  progress.clear();
  print_notes(flags, exported.result, output);
  print_result(flags, exported, output, stopwatch.seconds());
  return Exit::success;
}

}  // namespace

Command export_command() {
  const auto flags = std::make_shared<ExportFlags>();
  return {"export",
          "Quantize a checkpoint into a program; takes export_llama's flags",
          "assay export --checkpoint HuggingFaceTB/SmolLM2-135M-Instruct -qmode 8da4w -E 8,0 --output_name "
          "model.assay",
          flags->options(),
          [flags] { return run(*flags); },
          ExportFlags::refused()};
}

}  // namespace assay
