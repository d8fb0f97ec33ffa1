#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/exporters/export.h"
#include "assay/harness/cli/command.h"
#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {

/// The flags of `assay export` that say what to calibrate on.
struct CalibrationFlags {
  std::optional<std::string> file;
  std::optional<std::string> text;
  std::optional<std::string> task;
  std::optional<int> documents;
  int tokens = 16384;
  int sequence_length = 512;

  std::vector<Option> options();

  bool has_data() const { return file || text || task; }

  /// Calibrates on the data, or on the bundled text when there is none. Throws InputError on too little text.
  Calibration run(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
                  const ExportOptions& options) const;
};

}  // namespace assay
