#pragma once

#include <string>
#include <vector>

#include "assay/harness/cli/command.h"
#include "assay/harness/experiment/project.h"

namespace assay {

Command gate_command();
Command accept_command();
Command bisect_command();
Command nightly_command();
Command baseline_command();
Command alerts_command();

/// What gate, bisect and nightly all take.
struct LabFlags {
  ProjectOptions project;
  std::string database = "assay.db";
  std::string floor;
  std::string time;
  std::string executor = "local";
  bool json = false;

  /// `own`, then these. `time_flag` names the limit on time.
  std::vector<Option> options(const std::string& time_flag, std::vector<Option> own);

  /// `project`, with the executor.
  ProjectOptions project_options() const;

  /// With the floor, and a deadline that starts now.
  Question question() const;
};

/// Reads "5%" or "5" as 0.05. Throws InputError, naming `flag`, unless it is above 0.
double parse_percent(const std::string& flag, const std::string& text);

Exit exit_for(Verdict verdict);

}  // namespace assay
