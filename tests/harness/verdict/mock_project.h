#pragma once

#include <string>
#include <vector>

#include "scratch.h"

namespace assay {

struct Ran {
  int status = 0;
  std::string output;
  std::string log;

  /// For a failed expectation's message, and for searching both at once.
  std::string all() const { return output + log; }
};

/// A git repository whose worker is a shell script that reports whatever the file `state` says, so that no
/// test depends on a real timing. `state` is shell; see the script for its variables.
class MockProject : public testing::Test {
 protected:
  MockProject();

  /// Runs a shell line in the repository, where `assay` is this build's and has a cache of its own.
  Ran shell(const std::string& line) const;
  /// The same for a line that must succeed; gives its output without the last line end.
  std::string must(const std::string& line) const;

  /// Runs an assay command on the mock worker.
  Ran assay(const std::string& arguments) const;

  void write(const std::string& name, const std::string& contents) const;
  /// Commits everything, and gives the commit's id.
  std::string commit(const std::string& subject = "Change") const;
  /// Commits with this `state`, and a new file so that there is always a change.
  std::string commit_state(const std::string& state, const std::string& subject = "Change");

  Scratch scratch;
  std::string first;  ///< The commit on `main` that it starts with.

 private:
  int files_ = 0;
};

#define EXPECT_RAN(ran, expected_status, text)                   \
  do {                                                           \
    const Ran& checked = (ran);                                  \
    EXPECT_EQ(checked.status, expected_status) << checked.all(); \
    EXPECT_THAT(checked.all(), testing::HasSubstr(text));        \
  } while (false)

}  // namespace assay
