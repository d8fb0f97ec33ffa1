#include "mock_project.h"

#include <fmt/core.h>

#include "assay/harness/installation.h"
#include "assay/harness/supervision/command.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

constexpr const char* worker = R"sh(
latency=1000 peak=100000000 size=1000 threads=1 one_sample=true on_open=: on_sample=:
. ./built
while read -r request; do
  case $request in
    *'"hello"'*) echo '{"protocol":1}' ;;
    *'"open"'*)
      eval "$on_open"
      echo '{"settings":{"threads":"'$threads'"},"one_sample":'$one_sample',"declare":[{"name":"latency_ms","unit":"ms"},{"name":"code_bytes","unit":"B","deterministic":true}]}' ;;
    *'"sample"'*)
      eval "$on_sample"
      echo '{"metrics":{"latency_ms":'$latency',"run_peak_bytes":'$peak${size:+',"code_bytes":'$size}'}}' ;;
    *'"profile"'*) echo '{"profile":{"linear":0.9,"softmax":'$((latency - 900))'e-3}}' ;;
    *) exit ;;
  esac
done
)sh";

constexpr const char* build =
    "echo built >>\"$SCRATCH/builds\" && ! grep -q broken state && cp state built\n";

}  // namespace

MockProject::MockProject() {
  write("worker.sh", worker);
  write("build.sh", build);
  write(".gitignore", "built\n");
  must("git init -q -b main");
  first = commit_state("", "Start");
}

Ran MockProject::shell(const std::string& line) const {
  const std::string script = fmt::format(
      "export SCRATCH={} PATH={}:$PATH\n"
      "export ASSAY_CACHE=$SCRATCH/cache ASSAY_SENSOR_ROOT=$SCRATCH GIT_CONFIG_GLOBAL=/dev/null "
      "GIT_CONFIG_NOSYSTEM=1 "
      "GITHUB_STEP_SUMMARY=$SCRATCH/summary\n"
      "export GIT_AUTHOR_NAME=Ada GIT_AUTHOR_EMAIL=ada@localhost GIT_COMMITTER_NAME=Ada "
      "GIT_COMMITTER_EMAIL=ada@localhost\n"
      "({}\n); echo $? >$SCRATCH/status",
      shell_word(scratch.path().string()), shell_word(worker_executable().parent_path().string()), line);
  const CommandResult result = run_command({{"/bin/sh", "-c", script}, scratch / "repo"});
  return {std::stoi(read_file(scratch / "status")), result.output, result.log};
}

std::string MockProject::must(const std::string& line) const {
  Ran ran = shell(line);
  if (ran.status != 0) throw std::runtime_error(line + ": " + ran.all());
  if (ran.output.ends_with('\n')) ran.output.pop_back();
  return ran.output;
}

Ran MockProject::assay(const std::string& arguments) const {
  return shell("assay " + arguments + " --build 'sh build.sh' --worker 'sh worker.sh' --db $SCRATCH/db");
}

void MockProject::write(const std::string& name, const std::string& contents) const {
  scratch.write("repo/" + name, contents);
}

std::string MockProject::commit(const std::string& subject) const {
  return must("git add -A && git commit -q -m " + shell_word(subject) + " && git rev-parse HEAD");
}

std::string MockProject::commit_state(const std::string& state, const std::string& subject) {
  write("state", state + "\n");
  write(fmt::format("file{}", ++files_), "");
  return commit(subject);
}

}  // namespace assay
