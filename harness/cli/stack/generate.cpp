#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <climits>
#include <random>

#include "assay/backends/speculation.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/commands.h"
#include "assay/harness/cli/stack/output.h"
#include "assay/runtime/error.h"
#include "assay/runtime/generation/generator.h"
#include "assay/runtime/generation/prompt.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/tokenizer/text_stream.h"

namespace assay {
namespace {

using Clock = Turn::Clock;

constexpr int unset = -1;  // As llama_main's users write it.
constexpr int default_new_tokens = 128;

struct GenerateFlags {
  ProgramFlags program;
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  Framing framing;
  Sampling sampling;
  std::optional<int> seed;
  std::optional<int> seq_len;
  std::optional<int> max_new_tokens;
  std::string speculate = "none";
  bool ignore_eos = false;
  bool warmup = false;
  bool json = false;
};

/// When each step before the turn began or ended.
struct Timeline {
  Clock::time_point load_start;
  Clock::time_point load_end;
  Clock::time_point inference_start;  ///< Before the prompt is tokenized.
};

std::string prompt_text(const GenerateFlags& flags) {
  if (flags.prompt.has_value() == flags.prompt_file.has_value())
    throw InputError("give either --prompt or --prompt_file");
  return flags.prompt ? *flags.prompt : read_text(*flags.prompt_file);
}

int tokens_to_generate(const GenerateFlags& flags, int prompt_tokens) {
  const int total = flags.seq_len.value_or(unset);
  const int fresh = flags.max_new_tokens.value_or(unset);
  if (fresh != unset) require_between("--max_new_tokens", fresh, 1, INT_MAX);
  if (total == unset) return fresh == unset ? default_new_tokens : fresh;
  if (total <= prompt_tokens) {
    throw InputError(
        "--seq_len {} includes the prompt, which has {} tokens; raise it, or use --max_new_tokens", total,
        prompt_tokens);
  }
  return std::min(total - prompt_tokens, fresh == unset ? total : fresh);
}

/// ExecuTorch's statistics, with its keys, order and meanings: prefill includes tokenizing, and the token
/// that prefill gives is not counted as generated.
Json observer_statistics(const Timeline& timeline, const Turn& turn, std::size_t prompt_tokens) {
  const auto epoch = std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  const auto ms = [](auto span) {
    return std::chrono::duration_cast<std::chrono::milliseconds>(span).count();
  };
  const auto stamp = [&](Clock::time_point time) { return ms(epoch + time.time_since_epoch()); };
  const auto rate = [](std::size_t tokens, std::chrono::duration<double> span) {
    return static_cast<double>(tokens) / span.count();
  };
  const std::size_t generated = turn.tokens.size() - 1;

  Json statistics{{"prefill_token_per_sec", rate(prompt_tokens, turn.prefilled - timeline.inference_start)}};
  if (generated > 0) statistics["decode_token_per_sec"] = rate(generated, turn.ended - turn.prefilled);
  statistics.update({{"prompt_tokens", prompt_tokens},
                     {"generated_tokens", generated},
                     {"model_load_start_ms", stamp(timeline.load_start)},
                     {"model_load_end_ms", stamp(timeline.load_end)},
                     {"inference_start_ms", stamp(timeline.inference_start)},
                     {"inference_end_ms", stamp(turn.ended)},
                     {"prompt_eval_end_ms", stamp(turn.prefilled)},
                     {"first_token_ms", stamp(turn.first_token)},
                     {"aggregate_sampling_time_ms", ms(turn.in_sampler)},
                     {"aggregate_model_execution_time_ms", ms(turn.in_model)},
                     {"SCALING_FACTOR_UNITS_PER_SECOND", 1000}});
  return statistics;
}

/// A speculative rate depends on the text, so it never stands where scripts read the plain one.
void report_speculation(const Turn& turn, Json& statistics) {
  if (const Json rate = statistics.value("decode_token_per_sec", Json()); !rate.is_null()) {
    statistics.erase("decode_token_per_sec");
    statistics["speculative_token_per_sec"] = rate;
  }
  statistics["drafted_tokens"] = turn.drafted;
  statistics["accepted_tokens"] = turn.accepted;
}

/// Collects the answer's text and, if `live`, prints the prompt and then the answer as it comes.
class Transcript {
 public:
  Transcript(const Tokenizer& tokenizer, std::string prompt, std::span<const Token> prompt_ids, bool live)
      : stream_(tokenizer), unprinted_(std::move(prompt)), live_(live) {
    for (const Token id : prompt_ids) stream_.push(id);  // So that the answer keeps its leading space.
  }

  void push(Token token) { append(stream_.push(token)); }

  const std::string& finish() {
    append(stream_.finish());
    return answer_;
  }

 private:
  void append(const std::string& text) {
    answer_ += text;
    if (!live_) return;
    fmt::print("{}{}", std::exchange(unprinted_, {}), text);
    std::fflush(stdout);
  }

  TextStream stream_;
  std::string unprinted_;  ///< The prompt waits for the first token, so a refused one prints nothing.
  std::string answer_;
  bool live_;
};

Exit run(const GenerateFlags& flags) {
  const std::string text = prompt_text(flags);
  require_between("--num_bos", flags.framing.bos_count.value_or(0), 0);
  require_between("--num_eos", flags.framing.eos_count, 0);
  Sampling sampling = flags.sampling;
  const int seed = flags.seed.value_or(static_cast<int>(std::random_device{}() >> 1));
  sampling.seed = seed;

  Timeline timeline{.load_start = Clock::now()};
  Session session = flags.program.open();
  const std::unique_ptr<Tokenizer> tokenizer = flags.program.load_tokenizer(session.program());
  const std::unique_ptr<Drafter> drafter = open_drafter(flags.speculate, session);
  timeline.load_end = Clock::now();
  const Delimiters delimiters(session.program().manifest(), *tokenizer);
  for (const std::string& conflict : delimiters.conflicts) note(conflict);
  if (flags.warmup) {
    Generator(session, sampling, {}).run(encode_prompt(*tokenizer, delimiters, text, flags.framing), 2);
    session.rewind();
  }

  timeline.inference_start = Clock::now();
  const std::vector<Token> prompt = encode_prompt(*tokenizer, delimiters, text, flags.framing);
  Transcript transcript(*tokenizer, text, prompt, !flags.json);
  Generator generator(session, sampling, flags.ignore_eos ? std::vector<Token>() : delimiters.stop,
                      drafter.get());
  const Turn turn = generator.run(prompt, tokens_to_generate(flags, static_cast<int>(prompt.size())),
                                  [&](Token token) { transcript.push(token); });
  const std::string& answer = transcript.finish();

  Json statistics = observer_statistics(timeline, turn, prompt.size());
  if (drafter) report_speculation(turn, statistics);
  if (const std::string emulator = session.engine().report().emulator; !emulator.empty())
    statistics["emulator"] = emulator;
  if (flags.json) {
    Json result{{"text", answer},     {"prompt_ids", prompt},
                {"ids", turn.tokens}, {"ending", name_of(turn.ending)},
                {"seed", seed},       {"threads", session.threads()}};
    result.update(statistics);
    print_json(result);
  } else {
    fmt::print("\nPyTorchObserver {}\n", statistics.dump());
  }
  if (turn.ending == Ending::context)
    note(fmt::format("stopped at the program's context of {} tokens", session.context()));
  return Exit::success;
}

}  // namespace

Command generate_command() {
  const auto flags = std::make_shared<GenerateFlags>();
  return {
      "generate",
      "Continue a prompt with a program; takes llama_main's flags",
      "assay generate --model_path model.assay --prompt \"Once upon a time,\"",
      {flags->program.path_option(),
       flags->program.tokenizer_option(),
       {"--prompt", &flags->prompt, "The text to continue"},
       {"--prompt_file", &flags->prompt_file, "Or a file that holds it"},
       {"--max_new_tokens", &flags->max_new_tokens, "The most tokens to add; 128 unless --seq_len is given"},
       {"--seq_len", &flags->seq_len, "The most tokens in all, with the prompt's"},
       {"--temperature", &flags->sampling.temperature, "0 always takes the likeliest token"},
       {"--top_p", &flags->sampling.top_p, "Draw among the likeliest tokens that hold this share"},
       {"--top_k", &flags->sampling.top_k, "Draw among this many of the likeliest tokens"},
       {"--seed", &flags->seed, "Makes the text repeatable; random by default"},
       {"--num_bos", &flags->framing.bos_count,
        "BOS ids to add, 0 for raw text; by default as the tokenizer does"},
       {"--num_eos", &flags->framing.eos_count, "EOS ids to add after the prompt"},
       {"--speculate", &flags->speculate,
        "Guess ahead, for the same text sooner: lookup, or a draft program"},
       {"--ignore_eos", &flags->ignore_eos, "Go on past stop ids"},
       {"--warmup", &flags->warmup, "Run the prompt once before timing it"},
       flags->program.threads_option(),
       json_option(flags->json)},
      [flags] { return run(*flags); },
      {{"--data_paths", "a program holds its own weights"},
       {"--method_name", "a program has one method"},
       {"--etdump_path", "use `assay bench --profile`"}}};
}

}  // namespace assay
