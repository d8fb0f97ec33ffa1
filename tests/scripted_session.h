#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "assay/runtime/session.h"
#include "scratch.h"

namespace assay {

/// A session whose model counts: after id n, the logit of n + 1 is `margin` and all others are 0.
class ScriptedSession {
 public:
  static constexpr int vocabulary = 16;
  static constexpr float margin = 3;

  explicit ScriptedSession(int context) : session(program(context), {.load = load}, 1) {
    static_cast<Counter&>(session.engine()).owner = this;
  }
  ScriptedSession(const ScriptedSession&) = delete;

  Session session;
  std::function<void(int position, int tokens)> on_call = [](int, int) {};

 private:
  struct Counter : Engine {
    void forward(std::span<const Token> tokens, int position, Rows logits) override {
      owner->on_call(position, static_cast<int>(tokens.size()));
      if (profiled != nullptr) (*profiled)["count"] += 1;
      std::ranges::fill(logits.all(), 0);
      for (int row = 0; row < logits.count; ++row)
        logits[row][(tokens.last(logits.count)[row] + 1) % vocabulary] = margin;
    }
    void tap(Tap /*tap*/) override {}
    void profile(Profile* profile) override { profiled = profile; }

    ScriptedSession* owner = nullptr;
    Profile* profiled = nullptr;
  };

  static std::unique_ptr<Engine> load(const Program& /*program*/, int /*threads*/) {
    return std::make_unique<Counter>();
  }

  static std::shared_ptr<const Program> program(int context) {
    Manifest manifest{.recipe = {.max_context = context, .max_seq_len = context}};
    manifest.graph.tensors = {{"table", vocabulary, 4}};
    manifest.graph.nodes = {{Op::embedding, "embedding", 4, {}, {0}},
                            {Op::linear, "head", vocabulary, {0}, {0}}};
    manifest.graph.blocks = {{"embedding", 0, 1}, {"head", 1, 2}};
    std::string bytes = serialize_head(manifest, "");
    bytes.append(manifest.graph.weight_bytes(), '\0');
    return std::make_shared<Program>(Scratch().write("program", bytes));
  }
};

}  // namespace assay
