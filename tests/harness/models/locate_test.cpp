#include "assay/harness/models/locate.h"

#include <future>
#include <map>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/exporters/checkpoint/implied_tensors.h"
#include "assay/exporters/checkpoint/random_checkpoint.h"
#include "assay/harness/models/hub.h"
#include "assay/harness/models/random_shape.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/runtime/stopwatch.h"
#include "harness/models/file_server.h"
#include "scratch.h"

namespace assay {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Request = FileServer::Request;

const std::string name = "owner/model";
const std::string small_shape = "vocabulary=2000,width=64,layers=1";

/// Serves one model as a bare mirror does: no ETag, no commit, no listing.
class Locate : public testing::Test {
 protected:
  Locate() {
    publish(1);
    set("ASSAY_CACHE", scratch / "cache");
    set("HF_HOME", scratch / "home");
    set("HF_ENDPOINT", server.url() + "/");
    set("no_proxy", "127.0.0.1");
    for (const char* variable : {"HF_HUB_CACHE", "HF_TOKEN", "HF_HUB_OFFLINE"}) set(variable, "");
  }

  ~Locate() override {
    for (const auto& [variable, value] : saved) {
      if (value) setenv(variable.c_str(), value->c_str(), 1);
      if (!value) unsetenv(variable.c_str());
    }
  }

  void set(const char* variable, const std::string& value) {
    const char* old = std::getenv(variable);
    saved.try_emplace(variable, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(variable, value.c_str(), 1);
  }

  void publish(std::uint64_t seed) {
    write_random_checkpoint(parse_random_shape(small_shape), scratch / "source", DType::bf16, seed);
    for (const char* file : {"config.json", "model.safetensors"})
      files[file] = read_file(scratch / "source" / file);
    files["tokenizer.json"] = fmt::format("{{\"seed\": {}}}", seed);
  }

  std::string serve(const Request& request) {
    const auto file = files.find(fs::path(request.path).filename());
    if (file == files.end() || !request.path.starts_with("/owner/model/resolve/main/"))
      return FileServer::reply(404);
    const std::string answer = FileServer::file(request, file->second, headers);
    return file->first == "model.safetensors" && tamper ? tamper(request, answer) : answer;
  }

  static fs::path get() {
    Hub hub = Hub::from_environment();
    hub.first_pause = {};
    return hub.get(name);
  }

  void expect_published_files(const fs::path& folder) {
    for (const auto& [file, bytes] : files) EXPECT_TRUE(read_file(folder / file) == bytes) << file;
  }

  void leave_half_a_download() {
    tamper = [](const Request& request, const std::string& answer) {
      return request.range_start == 0 ? answer.substr(0, answer.size() / 2) : FileServer::reply(503);
    };
    EXPECT_THAT(get, testing::ThrowsMessage<std::runtime_error>(
                         HasSubstr("model.safetensors: the server answered 503")));
    EXPECT_EQ(locate_present_model(name), std::nullopt);
    tamper = {};
  }

  Scratch scratch;
  std::map<std::string, std::optional<std::string>> saved;
  std::map<std::string, std::string> files;
  std::string headers;
  std::function<std::string(const Request&, const std::string& answer)> tamper;  // With the weights' replies.
  FileServer server{[this](const Request& request) { return serve(request); }};
};

TEST_F(Locate, PathsAndTheBundledModelNeedNoNetwork) {
  EXPECT_EQ(locate_model(scratch / "source"), scratch / "source");
  EXPECT_GT(Checkpoint::open(locate_model("bundled"))->config().layers, 0);
  for (const char* model : {"", "llama", "out/llama.pth", "./a", "../a", "a/b/c", "a/b?c", "a--b/c"}) {
    EXPECT_THAT(refusal([&] { locate_model(model); }), HasSubstr("no such file or folder")) << model;
  }
  EXPECT_TRUE(server.requests().empty());
}

TEST_F(Locate, ARandomModelIsWrittenOnceHoweverManyAsk) {
  const std::string model = "random:" + small_shape;
  EXPECT_EQ(locate_present_model(model), std::nullopt);
  std::vector<std::future<fs::path>> askers(4);
  for (auto& asker : askers) asker = std::async(std::launch::async, locate_model, model);
  for (auto& asker : askers) {
    EXPECT_TRUE(read_file(asker.get() / "model.safetensors") == files["model.safetensors"]);
  }
  EXPECT_EQ(locate_present_model("random:layers=1,width=64,vocabulary=2000"), locate_model(model));
}

TEST_F(Locate, DownloadsOnceAndThenWorksOffline) {
  const fs::path folder = locate_model(name);
  expect_published_files(folder);
  const std::size_t requests = server.requests().size();
  EXPECT_EQ(locate_model(name), folder);
  set("HF_HUB_OFFLINE", "True");
  EXPECT_EQ(locate_model(name), folder);
  EXPECT_THAT(refusal([] { locate_model("owner/other"); }), HasSubstr("HF_HUB_OFFLINE"));
  EXPECT_EQ(server.requests().size(), requests);
}

TEST_F(Locate, TheStandardCacheComesFirstWhenItHasTheWeights) {
  const fs::path snapshot = scratch / "home/hub/models--owner--model/snapshots/abc";
  scratch.write("home/hub/models--owner--model/refs/main", "abc");
  write_random_checkpoint(parse_random_shape(small_shape), snapshot);
  EXPECT_EQ(locate_model(name), snapshot);
  set("HF_HOME", scratch / "elsewhere");
  EXPECT_EQ(locate_present_model(name), std::nullopt);
  set("HF_HUB_CACHE", scratch / "home/hub");
  EXPECT_EQ(locate_present_model(name), snapshot);
  fs::remove(snapshot / "model.safetensors");
  EXPECT_EQ(locate_present_model(name), std::nullopt);
  EXPECT_TRUE(server.requests().empty());
}

TEST_F(Locate, ShardsAreFoundThroughTheIndexIfTheirNamesArePlain) {
  files["part-1.safetensors"] = files.extract("model.safetensors").mapped();
  files["model.safetensors.index.json"] = R"({"weight_map": {"a": "../part-1.safetensors"}})";
  EXPECT_THAT(refusal(get), HasSubstr("not the name of a file"));
  EXPECT_TRUE(server.requests("part-1.safetensors").empty());
  files["model.safetensors.index.json"] = R"({"weight_map": {"a": "part-1.safetensors"}})";
  expect_published_files(get());
}

TEST_F(Locate, BrokenConnectionsAreResumedForAsLongAsTheFileGrows) {
  tamper = [](const Request&, const std::string& answer) { return answer.substr(0, 120'000); };
  expect_published_files(get());
  EXPECT_GT(server.requests("model.safetensors").size(), 6);
}

TEST_F(Locate, ALaterCommandGoesOnFromWhereOneFailed) {
  leave_half_a_download();
  expect_published_files(get());
  EXPECT_GT(server.requests("model.safetensors").back().range_start, 200'000);
}

TEST_F(Locate, AServerThatIgnoresRangesSendsItAllAgain) {
  leave_half_a_download();
  tamper = [&](const Request&, const std::string&) {
    return FileServer::file({}, files["model.safetensors"]);
  };
  expect_published_files(get());
}

TEST_F(Locate, AFileThatChangedIsNotSplicedOntoItsOldStart) {
  leave_half_a_download();
  publish(2);
  EXPECT_TRUE(read_file(get() / "model.safetensors") == files["model.safetensors"]);
}

TEST_F(Locate, ANewCommitReplacesEveryFile) {
  headers = "X-Repo-Commit: one\r\n";
  leave_half_a_download();
  headers = "X-Repo-Commit: two\r\n";
  publish(2);
  expect_published_files(get());
}

TEST_F(Locate, FilesOfTwoCommitsAreNeverMixed) {
  headers = "X-Repo-Commit: one\r\n";
  tamper = [&](const Request& request, const std::string&) {
    headers = "X-Repo-Commit: two\r\n";
    publish(2);
    return FileServer::file(request, files["model.safetensors"], headers);
  };
  EXPECT_THAT(get, testing::ThrowsMessage<std::runtime_error>(HasSubstr("changed while")));
  expect_published_files(get());
}

TEST_F(Locate, TheHubsRateLimitIsWaitedOut) {
  std::optional<Stopwatch> window;
  tamper = [&](const Request&, const std::string& answer) {
    if (!window) window.emplace();
    return window->seconds() > 0.9 ? answer : FileServer::reply(429, "RateLimit: \"resolvers\";r=0;t=1\r\n");
  };
  expect_published_files(get());
  EXPECT_EQ(server.requests("model.safetensors").size(), 2);
}

TEST_F(Locate, CtrlCEndsADownload) {
  const InterruptScope scope;
  tamper = [](const Request&, const std::string& answer) {
    std::raise(SIGINT);
    return answer;
  };
  EXPECT_THROW(get(), Interrupted);
}

TEST_F(Locate, AFileOfTheWrongSizeIsNeverKept) {
  const std::string cut = files["model.safetensors"].substr(0, 50'000);
  tamper = [&](const Request&, const std::string&) { return "HTTP/1.0 200 OK\r\n\r\n" + cut; };
  EXPECT_THAT(refusal(get), HasSubstr("cut short"));
  tamper = [&](const Request&, const std::string&) {
    return FileServer::reply(200, "X-Linked-Size: 60000\r\n", cut);
  };
  EXPECT_THAT(get,
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("expected 60000 bytes, received 50000")));
  tamper = {};
  expect_published_files(get());
}

TEST_F(Locate, TheTokenGoesToTheEndpointAlone) {
  FileServer storage(
      [&](const Request& request) { return FileServer::file(request, files["model.safetensors"]); });
  tamper = [&](const Request&, const std::string&) {
    return FileServer::reply(302, fmt::format("Location: {}/blob\r\n", storage.url()), "Found");
  };
  set("HF_TOKEN", "hf_secret\n");
  expect_published_files(get());
  for (const Request& request : server.requests()) {
    EXPECT_THAT(request.text, HasSubstr("Authorization: Bearer hf_secret\r\n"));
  }
  EXPECT_THAT(storage.requests().at(0).text, Not(HasSubstr("hf_secret")));
}

TEST_F(Locate, GatedAndMissingModelsSayWhatToDo) {
  EXPECT_THAT(refusal([] { locate_model("owner/typo"); }),
              AllOf(HasSubstr("owner/typo"), HasSubstr("spelling")));
  tamper = [](const Request&, const std::string&) {
    return FileServer::reply(403, "X-Error-Code: GatedRepo\r\n");
  };
  EXPECT_THAT(refusal(get), AllOf(HasSubstr("is gated"), HasSubstr("set HF_TOKEN")));
  set("HF_TOKEN", "hf_secret");
  EXPECT_THAT(refusal(get), AllOf(HasSubstr("check that HF_TOKEN"), Not(HasSubstr("hf_secret"))));
}

TEST_F(Locate, AnUnsupportedModelIsRefusedBeforeItsWeightsAreFetched) {
  files["config.json"] = R"({"model_type": "gpt2"})";
  EXPECT_THAT(refusal(get), HasSubstr("gpt2"));
  EXPECT_TRUE(server.requests("model.safetensors").empty());
}

TEST(RandomShape, NamedShapesHaveTheirModelsParameterCounts) {
  const auto parameters = [](std::string_view shape) {
    std::int64_t total = 0;
    for (const ImpliedTensor& tensor : implied_tensors(parse_random_shape(shape))) {
      total += tensor.shape.front() * (tensor.shape.size() == 2 ? tensor.shape.back() : 1);
    }
    return total;
  };
  EXPECT_EQ(parameters("llama-2-7b"), 6'738'415'616);
  EXPECT_EQ(parameters("llama-3-8b"), 8'030'261'248);
  EXPECT_EQ(parameters("llama-3.2-1b"), 1'235'814'400);
  EXPECT_EQ(parameters("llama-3.2-3b"), 3'212'749'824);
  EXPECT_EQ(parameters("smollm2-135m"), 134'515'008);
  EXPECT_EQ(parameters("smollm2-1.7b"), 1'711'376'384);
}

TEST(RandomShape, SizesOverrideANameAndMistakesListTheChoices) {
  ModelConfig shallow = parse_random_shape("llama-3-8b");
  shallow.layers = 2;
  EXPECT_EQ(parse_random_shape("llama-3-8b,layers=2"), shallow);
  for (const char* shape :
       {"", "llama-9", "width", "width=", "width=1x", "width=-4", "depth=3", "layers=2,"}) {
    EXPECT_THAT(refusal([&] { parse_random_shape(shape); }),
                AllOf(HasSubstr("llama-3.2-1b"), HasSubstr("kv_heads")));
  }
  EXPECT_THAT(refusal([] { parse_random_shape("heads=8,kv_heads=3"); }), HasSubstr("cannot share"));
}

}  // namespace
}  // namespace assay
