#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>

#include "assay/harness/cli/progress_display.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/commands.h"
#include "assay/harness/cli/stack/evaluation.h"
#include "assay/harness/cli/stack/output.h"
#include "assay/harness/cli/stack/task_scores.h"
#include "assay/harness/installation.h"
#include "assay/harness/models/locate.h"
#include "assay/results/metric.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/generation/prompt.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

constexpr int default_window = 512;

/// The length at which ExecuTorch publishes its word perplexities.
constexpr int default_document_window = 2048;

struct EvalFlags {
  ProgramFlags program;
  std::optional<std::string> text;
  std::optional<std::string> reference;
  std::string params;
  std::optional<int> window;
  std::optional<int> windows;
  std::optional<std::string> task;
  std::optional<std::string> documents;
  std::optional<std::string> questions;
  std::optional<int> limit;
  bool json = false;
};

std::vector<TextWindow> read_windows(const EvalFlags& flags, const Session& session) {
  const int length = flags.window.value_or(std::min(default_window, session.context()));
  require_between("--window", length, shortest_window);
  require_between("--windows", flags.windows.value_or(1), 1);
  require_context(session, length, "--window");

  if (!flags.text) note("scoring Assay's bundled text; --text takes your own");
  const std::string path = flags.text ? *flags.text : (data_folder() / "bundled" / "evaluation.txt").string();
  const std::unique_ptr<Tokenizer> tokenizer = flags.program.load_tokenizer(session.program());
  const std::vector<Token> tokens = tokenizer->encode(read_text(path));
  if (tokens.size() < shortest_window)
    throw InputError("{}: {} tokens are too few to score", path, tokens.size());
  if (const Token highest = std::ranges::max(tokens); highest >= session.vocabulary()) {
    throw InputError("{}: token id {} is outside the program's vocabulary of {}", path, highest,
                     session.vocabulary());
  }
  const Delimiters delimiters(session.program().manifest(), *tokenizer);
  return cut_windows(tokens, delimiters.adds_bos ? delimiters.bos : std::nullopt, length,
                     flags.windows.value_or(INT_MAX));
}

TextScores score(const EvalFlags& flags, Session& session, std::span<const TextWindow> windows) {
  ProgressDisplay progress;
  if (!flags.reference) return score_windows(session, windows, nullptr, progress.callback());
  const std::unique_ptr<Checkpoint> checkpoint =
      Checkpoint::open(locate_model(*flags.reference), flags.params);
  if (checkpoint->config().vocabulary != session.vocabulary()) {
    throw InputError("{} has a vocabulary of {}, and {} one of {}; they are different models",
                     *flags.reference, checkpoint->config().vocabulary, flags.program.path,
                     session.vocabulary());
  }
  const FloatModel reference(*checkpoint);
  return score_windows(session, windows, &reference, progress.callback());
}

/// One figure of the result. `metric` gives its unit.
struct Figure {
  std::string key;
  std::string_view label;
  std::string_view metric;
  MeanOverWindows value;
};

std::vector<Figure> figures_of(const TextScores& scores, bool compared) {
  std::vector<Figure> figures{{"perplexity", "Perplexity", "perplexity", scores.perplexity}};
  if (!compared) return figures;
  figures.insert(figures.end(),
                 {{"reference_perplexity", "Float perplexity", "perplexity", scores.reference_perplexity},
                  {"kl", "KL divergence", "kl", scores.kl},
                  {"top1", "Top-1 agreement", "top1", scores.top1}});
  return figures;
}

std::string format_figure(const Figure& figure) {
  const auto format = [&](double value) { return format_value(value, metric_named(figure.metric).unit); };
  const auto& [mean, interval] = figure.value;
  if (!interval) return format(mean);
  return fmt::format("{} (95%: {} to {})", format(mean), format(interval->first), format(interval->second));
}

void evaluate_text(const EvalFlags& flags, Session& session) {
  const std::vector<TextWindow> windows = read_windows(flags, session);
  const TextScores scores = score(flags, session, windows);
  if (std::isnan(scores.perplexity.mean))
    throw std::runtime_error(flags.program.path + " gave logits that are not finite");

  const std::vector<Figure> figures = figures_of(scores, flags.reference.has_value());
  if (flags.json) {
    Json json{
        {"windows", windows.size()}, {"window", windows[0].size()}, {"scored_tokens", scores.scored_tokens}};
    for (const Figure& figure : figures) {
      json[figure.key] = figure.value.mean;
      json[figure.key + "_interval"] = figure.value.interval ? Json(*figure.value.interval) : Json();
    }
    print_json(json);
  } else {
    print_field("Scored", fmt::format("{} tokens, in the second halves of {} x {}", scores.scored_tokens,
                                      windows.size(), windows[0].size()));
    for (const Figure& figure : figures) print_field(figure.label, format_figure(figure));
  }
}

template <class Item>
std::vector<Item> limited(const EvalFlags& flags, std::vector<Item> items) {
  if (flags.limit && *flags.limit < std::ssize(items)) items.resize(*flags.limit);
  return items;
}

void evaluate_documents(const EvalFlags& flags, Session& session) {
  const int window = flags.window.value_or(std::min(default_document_window, session.context()));
  require_between("--window", window, 1);
  require_context(session, window, "--window");
  const std::unique_ptr<Tokenizer> tokenizer = flags.program.load_tokenizer(session.program());
  ProgressDisplay progress;
  const std::vector<Document> documents =
      limited(flags, flags.task ? read_task(*flags.task, flags.text, "test", "--text", progress.callback())
                                : read_documents(*flags.documents));
  const DocumentScores scores =
      TaskScorer(session, *tokenizer, progress.callback()).score_documents(documents, window);
  progress.clear();

  if (flags.json) {
    return print_json({{"documents", documents.size()},
                       {"window", window},
                       {"scored_tokens", scores.tokens},
                       {"words", scores.words},
                       {"bytes", scores.bytes},
                       {"word_perplexity", scores.word_perplexity()},
                       {"byte_perplexity", scores.byte_perplexity()},
                       {"bits_per_byte", scores.bits_per_byte()}});
  }
  print_field("Scored", fmt::format("{} tokens of {} document{}, in windows of {}", scores.tokens,
                                    documents.size(), documents.size() == 1 ? "" : "s", window));
  print_field("Word perplexity", format_value(scores.word_perplexity(), ""));
  print_field("Byte perplexity", format_value(scores.byte_perplexity(), ""));
  print_field("Bits per byte", format_value(scores.bits_per_byte(), ""));
}

void evaluate_questions(const EvalFlags& flags, Session& session) {
  const std::unique_ptr<Tokenizer> tokenizer = flags.program.load_tokenizer(session.program());
  const std::vector<ChoiceQuestion> questions = limited(flags, read_questions(*flags.questions));
  ProgressDisplay progress;
  const ChoiceScores scores = TaskScorer(session, *tokenizer, progress.callback()).score_questions(questions);
  if (flags.json) {
    return print_json({{"questions", questions.size()},
                       {"acc", scores.accuracy},
                       {"acc_norm", scores.normalized_accuracy}});
  }
  print_field("Questions", std::to_string(questions.size()));
  print_field("Accuracy", format_value(scores.accuracy, "ratio"));
  print_field("Per character", format_value(scores.normalized_accuracy, "ratio"));
}

/// Refuses flags that the chosen kind of evaluation would ignore.
void check_flags(const EvalFlags& flags) {
  const std::array kinds{flags.task.has_value(), flags.documents.has_value(), flags.questions.has_value(),
                         flags.text && !flags.task};
  if (std::ranges::count(kinds, true) > 1)
    throw InputError("give only one of --text, --tasks, --documents and --multiple_choice");
  const bool in_windows = !flags.task && !flags.documents && !flags.questions;
  if (in_windows && flags.limit)
    throw InputError("--limit counts documents or questions; --text takes --windows");
  if (!in_windows && (flags.reference || flags.windows))
    throw InputError("--reference and --windows are for --text alone; documents and questions take --limit");
  if (flags.questions && flags.window) throw InputError("--window has no meaning for --multiple_choice");
  require_between("--limit", flags.limit.value_or(1), 1);
}

Exit run(const EvalFlags& flags) {
  check_flags(flags);
  Session session = flags.program.open();
  if (flags.questions) {
    evaluate_questions(flags, session);
  } else if (flags.task || flags.documents) {
    evaluate_documents(flags, session);
  } else {
    evaluate_text(flags, session);
  }
  return Exit::success;
}

}  // namespace

Command eval_command() {
  const auto flags = std::make_shared<EvalFlags>();
  return {"eval",
          "Measure a program's perplexity or accuracy, and its distance from the float model",
          "assay eval --model_path model.assay --text wiki.test.raw --windows 8 --reference "
          "HuggingFaceTB/SmolLM2-135M-Instruct",
          {flags->program.path_option(),
           flags->program.tokenizer_option(),
           {"--text", &flags->text, "The text to score; by default Assay's bundled one"},
           {"--reference", &flags->reference, "The float model; adds KL divergence and top-1 agreement"},
           {"--params", &flags->params, "The reference's params.json, if it is not beside its .pth file"},
           {"--max_seq_length,--window", &flags->window,
            "Tokens in a window; by default 512, or 2048 for documents, or the context if that is less"},
           {"--chunks,--windows", &flags->windows, "Score only this many windows, from the start"},
           {"--tasks", &flags->task, "wikitext: lm-eval's word perplexity, on the test split or on --text"},
           {"--documents", &flags->documents, "The same on a text file, or on each record of a .jsonl file"},
           {"--multiple_choice", &flags->questions, "Accuracy on JSON Lines of question, choices and answer"},
           {"--limit", &flags->limit, "Score only this many documents or questions, from the start"},
           flags->program.threads_option(),
           json_option(flags->json)},
          [flags] { return run(*flags); }};
}

}  // namespace assay
