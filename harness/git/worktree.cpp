#include <cstdio>

#include "assay/harness/git/repository.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/runtime/platform/file.h"

// Assay's worktrees are repositories of their own that borrow the user's objects. Unlike `git worktree add`,
// that leaves no trace in the user's .git.

namespace assay {
namespace fs = std::filesystem;
namespace {

bool update_from(const fs::path& source, const fs::path& folder, const std::string& path,
                 const std::string& key) {
  if (!fs::exists(source / "HEAD")) return false;
  const Git git(folder);
  git({"config", key + ".url", source});
  if (fs::exists(folder / path / ".git")) Git(folder / path)({"remote", "set-url", "origin", source});
  return git
      .run({"-c", "protocol.file.allow=always", "submodule", "update", "--force", "--checkout", "--", path})
      .succeeded;
}

/// Checks out the submodules below `folder`. The user's own copies in `modules` are tried first: they need no
/// network or password, and hold commits that have not been pushed.
void update_submodules(const fs::path& folder, const fs::path& modules) {
  if (!fs::exists(folder / ".gitmodules")) return;
  const Git git(folder);
  git({"submodule", "init"});
  const Git::Words listing = {"config",      "--null",       "--file",
                              ".gitmodules", "--get-regexp", R"(^submodule\..*\.path$)"};
  if (!git.attempt(listing)) return;

  for (const std::string& entry : git.fields(listing, '\0')) {
    const std::string key = entry.substr(0, entry.find(".path\n"));
    const std::string path = entry.substr(entry.find('\n') + 1);
    if (!git({"ls-files", "--stage", "--", path}).starts_with("160000")) continue;  // Listed, but removed.

    const fs::path own = modules / key.substr(key.find('.') + 1);
    if (!update_from(own, folder, path, key)) {
      git({"submodule", "sync", "--", path});
      git({"submodule", "update", "--force", "--checkout", "--", path});
    }
    update_submodules(folder / path, own / "modules");
  }
}

}  // namespace

void Repository::create_worktree(const fs::path& folder) const {
  fs::remove_all(folder);
  fs::create_directories(folder);
  const Git git(folder);
  git({"init", "--quiet", "--object-format=" + git_({"rev-parse", "--show-object-format"})});
  // Submodules' relative URLs, and a partial clone's missing files, are found through the user's remote.
  git({"config", "remote.origin.url", git_.attempt({"config", "remote.origin.url"}).value_or(root_)});
  if (const auto promisor = git_.attempt({"config", "remote.origin.promisor"})) {
    git({"config", "remote.origin.promisor", *promisor});
  }
  write_file(folder / ".git/objects/info/alternates", (home_ / "objects").string() + "\n");
}

void Repository::check_out(const Commit& commit, const fs::path& folder) const {
  const Git git(folder);
  const auto switch_to_commit = [&] {
    fs::remove(folder / ".git/shallow");
    if (fs::exists(git_folder_ / "shallow")) fs::copy_file(git_folder_ / "shallow", folder / ".git/shallow");
    git({"checkout", "--quiet", "--force", "--detach", commit.id});
    git({"clean", "-ffdq"});
    update_submodules(folder, git_folder_ / "modules");
  };

  if (fs::exists(folder / ".git/objects/info/alternates")) {
    try {
      return switch_to_commit();
    } catch (const std::runtime_error& error) {
      throw_if_interrupted();
      // A killed run leaves lock files, and the user's garbage collection may take what was checked out.
      std::fprintf(stderr, "note: starting a new worktree, since %s\n", error.what());
    }
  }
  create_worktree(folder);
  switch_to_commit();
}

}  // namespace assay
