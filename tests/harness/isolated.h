#pragma once

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "scratch.h"

namespace assay {

/// A test with a cache, a machine lock and sensors of its own.
class Isolated : public testing::Test {
 protected:
  Isolated() {
    setenv("ASSAY_CACHE", (scratch / "cache").c_str(), 1);
    setenv("ASSAY_LOCK", (scratch / "lock").c_str(), 1);
    setenv("ASSAY_SENSOR_ROOT", scratch.path().c_str(), 1);
    unsetenv("ASSAY_SUPERVISED");
  }

  ~Isolated() override {
    unsetenv("ASSAY_CACHE");
    unsetenv("ASSAY_LOCK");
    unsetenv("ASSAY_SENSOR_ROOT");
  }

  Scratch scratch;
};

/// The command of a worker that answers each measure request by running a piece of shell. In it, $n counts
/// those requests from 1, and `reply JSON` answers.
inline std::vector<std::string> shell_worker(const std::string& on_measure,
                                             const std::string& opened = "{}") {
  return {"/bin/sh", "-c",
          R"(reply() { printf '%s\n' "$1"; }; n=0
             while read -r line; do case "$line" in
               *'"request":"hello"'*) reply '{"protocol": 1}';;
               *'"request":"open"'*) reply ')" +
              opened + R"(';;
               *'"request":"close"'*) exit 0;;
               *) n=$((n + 1)); )" +
              on_measure + "\n;; esac; done"};
}

/// Waits for another process to bring something about. The limit is reached only when a test is failing.
template <class Condition>
bool eventually(Condition holds) {
  for (int tries = 0; tries < 6000 && !holds(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return holds();
}

/// The kernel's letter for a process, such as 'T' for stopped; 'Z' also when it is gone.
inline char process_state(int process) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), line);
  return line.empty() ? 'Z' : line[line.rfind(')') + 2];
}

}  // namespace assay
