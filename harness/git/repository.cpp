#include "assay/harness/git/repository.h"

#include <sstream>

#include "assay/harness/cache.h"
#include "assay/harness/installation.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

fs::path find_root(const fs::path& folder) {
  const CommandResult result = Git(folder).run({"rev-parse", "--show-toplevel"});
  if (!result.succeeded) {
    throw InputError("{} is not in a git checkout; run from one, or give --repo. {}",
                     fs::absolute(folder).lexically_normal().string(), printable(result.log));
  }
  return result.output.substr(0, result.output.size() - 1);
}

Commit parse_commit(const std::string& line) {
  std::istringstream fields(line);
  Commit commit;
  std::string parents, time;
  for (std::string* field : {&commit.id, &parents, &time, &commit.author, &commit.subject}) {
    std::getline(fields, *field, '\0');
  }
  std::istringstream ids(parents);
  for (std::string id; ids >> id;) commit.parents.push_back(id);
  std::istringstream(time) >> commit.time;
  return commit;
}

}  // namespace

std::string Commit::label() const {
  if (snapshot) return "the working tree";
  return fmt::format("{} ({})", short_id(id), printable(subject));
}

Repository::Repository(const fs::path& folder)
    : root_(find_root(folder)),
      git_folder_(Git(root_)({"rev-parse", "--path-format=absolute", "--git-common-dir"})),
      home_(cache_folder() / "repositories" / hash_of(root_.string())),
      git_(root_, {"GIT_OBJECT_DIRECTORY=" + (home_ / "objects").string()}) {
  hold_cached(home_);  // Before it is looked into, in case another Assay is removing it; and once it is made.
  fs::create_directories(home_ / "objects/info");
  hold_cached(home_);
  write_file(home_ / "objects/info/alternates", (git_folder_ / "objects").string() + "\n");
}

std::vector<Commit> Repository::list(const Git::Words& arguments) const {
  Git::Words command = {"rev-list", "--no-commit-header", "--format=%H%x00%P%x00%ct%x00%an%x00%s"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.emplace_back("--");
  std::vector<Commit> commits;
  for (const std::string& line : git_.fields(command, '\n')) commits.push_back(parse_commit(line));
  return commits;
}

std::string Repository::shallow_advice() const {
  if (!fs::exists(git_folder_ / "shallow")) return "";
  return "; this is a shallow clone, so run `git fetch --unshallow` (in GitHub Actions, set fetch-depth: 0)";
}

std::optional<Commit> Repository::find(const std::string& revision) const {
  const auto id =
      git_.attempt({"rev-parse", "--verify", "--quiet", "--end-of-options", revision + "^{commit}"});
  if (!id || id->starts_with('^')) return std::nullopt;
  return list({"--no-walk", *id}).at(0);
}

Commit Repository::resolve(const std::string& revision) const {
  if (std::optional<Commit> commit = find(revision)) return *commit;
  throw InputError("{} has no commit named '{}'{}", root_.string(), revision, shallow_advice());
}

Commit Repository::merge_base(const Commit& a, const Commit& b) const {
  if (const auto id = git_.attempt({"merge-base", a.id, b.id})) return resolve(*id);
  throw InputError("{} and {} have no common ancestor{}", a.label(), b.label(), shallow_advice());
}

bool Repository::is_ancestor(const Commit& ancestor, const Commit& descendant) const {
  return git_.run({"merge-base", "--is-ancestor", ancestor.id, descendant.id}).succeeded;
}

std::vector<Commit> Repository::between(const Commit& good, const Commit& bad) const {
  if (good.id == bad.id) throw InputError("the good and the bad commit are both {}", good.label());
  if (!is_ancestor(good, bad)) {
    throw InputError("the good commit {} is not an ancestor of the bad commit {}{}", good.label(),
                     bad.label(), shallow_advice());
  }
  std::vector<Commit> commits = list({"--topo-order", "--reverse", bad.id, "^" + good.id});
  for (const Commit& commit : commits) {
    if (commit.parents.empty() && !shallow_advice().empty()) {
      throw InputError("history stops at {}{}", commit.label(), shallow_advice());
    }
  }
  return commits;
}

std::optional<std::string> Repository::file_at(const Commit& commit, const std::string& path) const {
  const CommandResult result = git_.run({"cat-file", "blob", commit.id + ":" + path});
  return result.succeeded ? std::optional(result.output) : std::nullopt;
}

}  // namespace assay
