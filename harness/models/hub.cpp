#include "assay/harness/models/hub.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "assay/exporters/checkpoint/hugging_face.h"
#include "assay/exporters/checkpoint/safetensors.h"
#include "assay/exporters/checkpoint/weight_files.h"
#include "assay/harness/models/download.h"
#include "assay/harness/models/model_cache.h"
#include "assay/runtime/platform/environment.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

std::string first_word(const std::string& text) {
  std::string word;
  std::istringstream(text) >> word;
  return word;
}

// Hugging Face's tools expand a tilde that the shell left, as it does in a Dockerfile or a unit file.
fs::path folder_variable(const char* name) {
  const std::string value = environment(name);
  return value.starts_with("~/") ? environment("HOME") + value.substr(1) : value;
}

fs::path standard_cache_folder() {
  if (fs::path cache = folder_variable("HF_HUB_CACHE"); !cache.empty()) return cache;
  if (const fs::path home = folder_variable("HF_HOME"); !home.empty()) return home / "hub";
  if (const fs::path shared = folder_variable("XDG_CACHE_HOME"); !shared.empty())
    return shared / "huggingface/hub";
  return environment("HOME") + "/.cache/huggingface/hub";
}

std::string folder_name(std::string name) { return name.replace(name.find('/'), 1, "--"); }

/// Fills a draft folder with the files that Assay needs of one model. It asks for each by name, since
/// mirrors list nothing.
class ModelDownload {
 public:
  ModelDownload(const Hub& hub, const std::string& name, const fs::path& draft, const Progress& progress)
      : hub_(hub), name_(name), draft_(draft), progress_(progress) {}

  void run() {
    fetch_config();
    fetch("generation_config.json");
    check([&] { read_hugging_face_config(draft_); }, "generation_config.json");
    if (!fetch("tokenizer.json")) fetch("tokenizer.model");
    if (!fetch_weights("model.safetensors") && !fetch_weights("pytorch_model.bin")) {
      throw InputError("{} has no model.safetensors or pytorch_model.bin, whole or sharded", name_);
    }
  }

 private:
  DownloadReply request(const std::string& file) const {
    return download({.url = fmt::format("{}/{}/resolve/main/{}", hub_.endpoint, name_, file),
                     .token = hub_.token,
                     .file = draft_ / file,
                     .label = fmt::format("{}/{}", name_, file),
                     .progress = progress_,
                     .first_pause = hub_.first_pause});
  }

  // Always fetched afresh, so that files left from an older commit are not mixed with the new ones.
  void fetch_config() {
    DownloadReply reply = request("config.json");
    if (!reply.ok()) throw refusal(reply, "config.json");
    commit_ = reply.headers["x-repo-commit"];
    const fs::path record = draft_ / ".commit";
    if (fs::exists(record) && read_file(record) != commit_) {
      for (const fs::directory_entry& entry : fs::directory_iterator(draft_)) {
        if (entry.path().filename() != "config.json") fs::remove(entry);
      }
    }
    write_file(record, commit_);
  }

  /// False when the model has no such file.
  bool fetch(const std::string& file) const {
    if (fs::exists(draft_ / file)) return true;
    DownloadReply reply = request(file);
    if (!reply.ok() && reply.status != 404) throw refusal(reply, file);
    if (const std::string& commit = reply.headers["x-repo-commit"];
        !commit.empty() && !commit_.empty() && commit != commit_) {
      fs::remove(draft_ / file);
      throw std::runtime_error(
          fmt::format("{} changed while it was downloading; the same command starts again", name_));
    }
    return reply.ok();
  }

  bool fetch_weights(const std::string& file) const {
    std::vector<std::string> shards = {file};
    if (!fetch(file)) {
      const std::string index = file + ".index.json";
      if (!fetch(index)) return false;
      check([&] { shards = read_shard_names(draft_ / index); }, index);
    }
    for (const std::string& shard : shards) {
      if (!fetch(shard)) throw InputError("{} lacks {}, which its index lists", name_, shard);
      check([&] { read_weight_files({draft_ / shard}); }, shard);
    }
    return true;
  }

  // A server that states no length can cut a file short unnoticed. What fails is fetched again next time.
  template <class Read>
  void check(Read read, const std::string& file) const {
    try {
      read();
    } catch (const InputError&) {
      fs::remove(draft_ / file);
      throw;
    }
  }

  InputError refusal(const DownloadReply& reply, const std::string& file) const {
    const auto code = reply.headers.find("x-error-code");
    const char* advice = hub_.token.empty() ? "set HF_TOKEN to a token of an account that has access"
                                            : "check that HF_TOKEN belongs to an account that has access";
    if (code != reply.headers.end() && code->second == "GatedRepo") {
      return InputError("{0} is gated: accept its licence at https://huggingface.co/{0}, and {1}", name_,
                        advice);
    }
    return InputError(
        "{} is no folder here, and Hugging Face answered {} for its {}. Check the spelling; if the model is "
        "private or gated, {}",
        name_, reply.status, file, advice);
  }

  const Hub& hub_;
  const std::string& name_;
  const fs::path& draft_;
  const Progress& progress_;
  std::string commit_;  ///< That config.json came from. Empty when a mirror does not say.
};

}  // namespace

Hub Hub::from_environment() {
  Hub hub{.token = first_word(environment("HF_TOKEN")), .standard_cache = standard_cache_folder()};
  if (const std::string endpoint = first_word(environment("HF_ENDPOINT")); !endpoint.empty()) {
    hub.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
  }
  const std::string offline = environment("HF_HUB_OFFLINE");
  hub.offline = std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                                    [&](const char* word) { return strcasecmp(offline.c_str(), word) == 0; });
  return hub;
}

bool Hub::is_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  const auto is_part = [](std::string_view part) {
    constexpr std::size_t longest = 96;
    return is_plain_name(part) && part.size() <= longest && part.find("--") == std::string_view::npos;
  };
  return slash != std::string_view::npos && is_part(name.substr(0, slash)) && is_part(name.substr(slash + 1));
}

std::optional<fs::path> Hub::find(const std::string& name) const {
  const fs::path repository = standard_cache / ("models--" + folder_name(name));
  if (std::error_code unreadable; fs::exists(repository / "refs/main", unreadable)) {
    fs::path snapshot = repository / "snapshots" / first_word(read_text(repository / "refs/main"));
    if (holds_whole_model(snapshot)) return snapshot;
  }
  return find_cached_model(folder_name(name));
}

fs::path Hub::get(const std::string& name, const Progress& progress) const {
  if (const std::optional<fs::path> present = find(name)) return *present;
  if (offline) {
    throw InputError("{} is no folder here and is not in a cache, and HF_HUB_OFFLINE forbids downloading it",
                     name);
  }
  return cache_model(folder_name(name),
                     [&](const fs::path& draft) { ModelDownload(*this, name, draft, progress).run(); });
}

}  // namespace assay
