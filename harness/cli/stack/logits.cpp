#include <fmt/core.h>

#include "assay/harness/cli/progress_display.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/commands.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

/// Rows that are held in memory at once: 128 MiB for Llama 3's vocabulary.
constexpr std::size_t rows_per_call = 256;

struct LogitsFlags {
  ProgramFlags program;
  std::string ids;
  std::string output;
  bool step = false;
};

/// Version 1.0 of NumPy's format: a magic string, the length of a description, and that, padded to 128 bytes.
std::string npy_header(std::size_t rows, int columns) {
  constexpr char description_size = 118;
  const std::string description =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, description_size, 0} +
         fmt::format("{:<{}}\n", description, description_size - 1);
}

Exit run(const LogitsFlags& flags) {
  protect_inputs(flags.output, {flags.program.path, flags.ids});
  const std::vector<Token> ids = parse_ids(read_text(flags.ids), flags.ids);
  if (ids.empty()) throw InputError("{}: there are no ids in it", flags.ids);
  Session session = flags.program.open();
  require_context(session, ids.size(), flags.ids);

  OutputFile file(flags.output);
  const std::string header = npy_header(ids.size(), session.vocabulary());
  file.write(0, std::as_bytes(std::span(header)));
  ProgressDisplay progress;
  for (std::size_t done = 0; done < ids.size();) {
    const std::size_t count = std::min(flags.step ? 1 : rows_per_call, ids.size() - done);
    const Rows logits = session.feed(std::span(ids).subspan(done, count), static_cast<int>(count));
    file.write(header.size() + done * logits.width * sizeof(float), std::as_bytes(logits.all()));
    done += count;
    progress.update("logits", static_cast<double>(done) / static_cast<double>(ids.size()));
  }
  file.commit();
  return Exit::success;
}

}  // namespace

Command logits_command() {
  const auto flags = std::make_shared<LogitsFlags>();
  return {"logits",
          "Write a program's float32 logits, one row for each id, as a NumPy file",
          "assay logits --model_path model.assay --ids ids.txt --out logits.npy",
          {flags->program.path_option(),
           {"--ids", &flags->ids, "A file of token ids, separated by white space", true},
           {"--out", &flags->output, "The .npy file to write", true},
           {"--step", &flags->step, "Feed the ids one at a time, as generation does"},
           flags->program.threads_option()},
          [flags] { return run(*flags); }};
}

}  // namespace assay
