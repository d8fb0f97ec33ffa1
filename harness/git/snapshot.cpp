#include <algorithm>
#include <cstdio>

#include "assay/harness/cache.h"
#include "assay/harness/git/repository.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

// A checkpoint or a program left in the checkout would otherwise be hashed and copied by every gate.
constexpr std::uintmax_t max_new_file_bytes = 16 << 20;

/// A commit can only point at a submodule's commits, so edits inside one would go unmeasured.
void refuse_edited_submodules(const Git& git, const fs::path& root) {
  if (!fs::exists(root / ".gitmodules")) return;
  const Git::Words edited = git.fields(
      {"submodule", "foreach", "--quiet", "--recursive", R"(git diff --quiet HEAD || echo "$displaypath")"},
      '\n');
  if (!edited.empty()) {
    throw InputError("the submodule {} has uncommitted changes, which cannot be measured; commit them there",
                     edited[0]);
  }
}

/// The paths of the new files that belong in a snapshot, each ended by a NUL.
std::string new_files(const Git& git, const fs::path& root, const std::vector<fs::path>& outputs) {
  std::string paths;
  for (const std::string& path : git.fields({"ls-files", "--others", "--exclude-standard", "-z"}, '\0')) {
    const fs::path file = root / path;
    const bool is_output = std::ranges::any_of(outputs, [&](const fs::path& output) {
      return !output.empty() &&
             file.string().starts_with(fs::weakly_canonical(fs::absolute(output)).string());
    });
    if (is_output) continue;
    if (path.ends_with('/') ||
        (fs::is_regular_file(fs::symlink_status(file)) && fs::file_size(file) > max_new_file_bytes)) {
      fmt::print(stderr, "note: {} is left out of the working tree; `git add` it if the build needs it\n",
                 printable(path));
      continue;
    }
    paths += path + '\0';
  }
  return paths;
}

}  // namespace

Commit Repository::snapshot(const std::vector<fs::path>& outputs) const {
  Commit head = resolve("HEAD");
  refuse_edited_submodules(Git(root_), root_);

  // A copy of the user's index spares hashing every file. Its time tells git which entries it can trust.
  const ScratchFolder scratch;
  const fs::path index = scratch.path() / "index";
  if (const fs::path own = git_({"rev-parse", "--path-format=absolute", "--git-path", "index"});
      fs::exists(own)) {
    fs::copy_file(own, index);
    fs::last_write_time(index, fs::last_write_time(own));
  }
  const Git git = git_.with({"GIT_INDEX_FILE=" + index.string(), "GIT_LITERAL_PATHSPECS=1"});
  git({"add", "--update"});
  std::vector<fs::path> left_out = outputs;
  left_out.push_back(home_.parent_path().parent_path() / "");
  if (const std::string paths = new_files(git, root_, left_out); !paths.empty()) {
    write_file(scratch.path() / "paths", paths);
    git({"add", "--pathspec-file-nul", "--pathspec-from-file", scratch.path() / "paths"});
  }
  const std::string tree = git({"write-tree"});
  if (tree == git({"rev-parse", head.id + "^{tree}"})) return head;

  // With a fixed author and date, the same changes give the same commit, whose build is then reused.
  Git::Words identity;
  for (const char* role : {"AUTHOR", "COMMITTER"}) {
    identity.insert(identity.end(), {fmt::format("GIT_{}_NAME=Assay", role),
                                     fmt::format("GIT_{}_EMAIL=assay@localhost", role),
                                     fmt::format("GIT_{}_DATE=@{} +0000", role, head.time)});
  }
  Commit commit = resolve(
      git.with(identity)({"commit-tree", "--no-gpg-sign", "-p", head.id, "-m", "Uncommitted changes", tree}));
  commit.snapshot = true;
  return commit;
}

}  // namespace assay
