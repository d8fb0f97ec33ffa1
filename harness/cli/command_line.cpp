#include "assay/harness/cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <charconv>
#include <cmath>
#include <cstdio>
#include <iostream>

#include "assay/harness/cli/flag_spelling.h"
#include "assay/runtime/error.h"
#include "assay/runtime/spelling.h"

namespace assay {
namespace {

/// Stricter than CLI11's conversion, which reads "" as 0 and "010" as 8.
template <class Number>
Number read_number(const Option& option, const std::string& text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error == std::errc::result_out_of_range) {
    throw InputError("{}: {} is out of range", canonical_name(option), text);
  }
  if (error != std::errc{} || stop != end || !std::isfinite(number)) {
    throw InputError("{} takes {}, not \"{}\"", canonical_name(option),
                     std::is_integral_v<Number> ? "a whole number" : "a number", text);
  }
  return number;
}

/// Declares an option to CLI11, by the type of its variable.
struct Binder {
  CLI::App& app;
  const Option& option;

  CLI::Option* operator()(bool* target) const {
    return app.add_flag(canonical_name(option), *target, option.help);
  }
  CLI::Option* operator()(int* target) const { return number<int>(target)->default_str(shown(*target)); }
  CLI::Option* operator()(double* target) const {
    return number<double>(target)->default_str(shown(*target));
  }
  CLI::Option* operator()(std::optional<int>* target) const { return number<int>(target); }
  CLI::Option* operator()(std::string* target) const { return text(target)->default_str(*target); }
  CLI::Option* operator()(std::optional<std::string>* target) const { return text(target); }
  CLI::Option* operator()(std::vector<std::string>* target) const {
    return app.add_option(canonical_name(option), *target, option.help)
        ->allow_extra_args(is_positional(option));
  }

  template <class Number>
  static std::string shown(Number value) {
    return value == 0 ? "" : fmt::format("{}", value);
  }

  template <class Number, class Target>
  CLI::Option* number(Target* target) const {
    const auto store = [&option = option, target](const std::string& text) {
      *target = read_number<Number>(option, text);
    };
    return single(store)->type_name("N");
  }

  template <class Target>
  CLI::Option* text(Target* target) const {
    return single([target](const std::string& text) { *target = text; });
  }

  /// As in argparse and gflags, a flag that is given twice keeps its last value.
  CLI::Option* single(const std::function<void(const std::string&)>& store) const {
    CLI::Option* added = app.add_option_function<std::string>(canonical_name(option), store, option.help);
    return is_positional(option) ? added : added->take_last();
  }
};

/// Shows every name of a flag, including those such as "-kv" that CLI11 cannot hold.
class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(const Command& command) : command_(command) { column_width(40); }

  std::string make_option_name(const CLI::Option* parsed, bool positional) const override {
    const auto option = std::ranges::find(command_.options, parsed->get_name(), canonical_name);
    return option == command_.options.end() ? Formatter::make_option_name(parsed, positional) : option->names;
  }

 private:
  const Command& command_;
};

Exit run_command(const Command& command, std::span<const std::string> arguments) {
  CLI::App app(command.summary, "assay " + command.name);
  app.formatter(std::make_shared<HelpFormatter>(command));
  app.footer("Example:\n  " + command.example);
  app.set_help_flag("-h,--help", "Show this help");
  for (const Option& option : command.options) {
    std::visit(Binder{app, option}, option.target)->required(option.required);
  }

  const std::vector<std::string> respelled = respell_flags(command, arguments);
  app.allow_extras();
  try {
    app.parse(std::vector<std::string>(respelled.rbegin(), respelled.rend()));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return Exit::success;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see `assay {} --help`", error.what(), command.name);
  }
  if (app.remaining_size() > 0) {
    throw InputError("unexpected argument \"{}\"; see `assay {} --help`", app.remaining().back(),
                     command.name);
  }
  return command.run();
}

void print_overview(std::FILE* stream, std::span<const CommandGroup> groups) {
  fmt::print(stream, "{}\n\nUsage: assay COMMAND [OPTIONS]\n", ASSAY_DESCRIPTION);
  for (const auto& [heading, commands] : groups) {
    fmt::print(stream, "\n{}:\n", heading);
    for (const Command& command : commands) fmt::print(stream, "  {:<12}{}\n", command.name, command.summary);
  }
  fmt::print(stream,
             "\n`assay COMMAND --help` shows a command's flags and an example. Try `assay run smoke`.\n");
}

const Command& find_command(std::span<const CommandGroup> groups, const std::string& name) {
  std::vector<std::string> names{"--help", "--version"};
  for (const CommandGroup& group : groups) {
    for (const Command& command : group.commands) {
      if (command.name == name) return command;
      names.push_back(command.name);
    }
  }
  const std::string guess = did_you_mean(name, names);
  throw InputError("unknown command \"{}\"{}", name, guess.empty() ? "; see `assay --help`" : guess);
}

Exit dispatch(std::span<const CommandGroup> groups, std::span<const std::string> arguments) {
  if (arguments.empty()) {
    print_overview(stderr, groups);
    return Exit::bad_input;
  }
  const std::string& first = arguments.front();
  if (first == "--version") {
    fmt::print("assay {}\n", ASSAY_VERSION);
    return Exit::success;
  }
  if (first != "--help" && first != "-h" && first != "help") {
    return run_command(find_command(groups, first), arguments.subspan(1));
  }
  if (arguments.size() > 1) return run_command(find_command(groups, arguments[1]), {{"--help"}});
  print_overview(stdout, groups);
  return Exit::success;
}

Exit fail(Exit status, const char* message) {
  std::fflush(stdout);
  std::cerr << "assay: " << message << '\n';
  return status;
}

}  // namespace

Exit run_command_line(std::span<const CommandGroup> groups, std::span<const std::string> arguments) {
  try {
    const Exit status = dispatch(groups, arguments);
    if (std::cout.flush() && std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return fail(Exit::inconclusive, "cannot write to standard output");
  } catch (const std::invalid_argument& error) {
    return fail(Exit::bad_input, error.what());
  } catch (const std::bad_alloc&) {
    return fail(Exit::inconclusive, "out of memory");
  } catch (const std::exception& error) {
    return fail(Exit::inconclusive, error.what());
  }
}

}  // namespace assay
