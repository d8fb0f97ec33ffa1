#include "assay/harness/cli/flag_spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "assay/runtime/error.h"
#include "assay/runtime/spelling.h"

namespace assay {
namespace {

/// What is left of a flag's name when the ways to type it are taken away.
std::string key_of(std::string_view name) {
  std::string key(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  std::ranges::replace(key, '-', '_');
  return key;
}

bool is_digit(unsigned char character) { return std::isdigit(character) != 0; }

bool looks_like_flag(const std::string& argument) {
  return argument.size() > 1 && argument[0] == '-' && !is_digit(argument[1]) && argument[1] != '.';
}

/// One name of a flag.
struct Flag {
  std::string name;
  std::string canonical;
  bool takes_value = false;
  std::string refusal;
};

/// A flag as it was typed, with the value that was joined to it.
struct Use {
  const Flag& flag;
  std::optional<std::string> value;
};

class Flags {
 public:
  explicit Flags(const Command& command) {
    for (const Option& option : command.options) {
      if (is_positional(option)) continue;
      add(option.names, {.canonical = canonical_name(option),
                         .takes_value = !std::holds_alternative<bool*>(option.target)});
    }
    for (const auto& [names, reason] : command.refused) add(names, {.canonical = names, .refusal = reason});
    add("-h,--help", {.canonical = "--help"});
  }

  const Flag* exactly(std::string_view name) const {
    const auto found = std::ranges::find(flags_, key_of(name), [](const Flag& f) { return key_of(f.name); });
    return found == flags_.end() ? nullptr : &*found;
  }

  Use read(const std::string& argument) const {
    const std::size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    std::optional<std::string> value;
    if (equals != std::string::npos) value = argument.substr(equals + 1);

    if (const Flag* flag = exactly(name)) return {*flag, value};
    if (const Flag* flag = exactly(name.substr(0, 2)); flag && flag->takes_value && is_digit(name[2])) {
      return {*flag, argument.substr(2)};
    }
    if (const Flag* flag = negated(key_of(name)); flag && !value) return {*flag, "false"};
    return {by_prefix(name), value};
  }

 private:
  void add(const std::string& names, Flag flag) {
    std::istringstream list(names);
    while (std::getline(list >> std::ws, flag.name, ',')) flags_.push_back(flag);
  }

  const Flag* negated(std::string_view key) const {
    if (!key.starts_with("no")) return nullptr;
    const Flag* flag = exactly(key.substr(key.starts_with("no_") ? 3 : 2));
    return flag && !flag->takes_value && flag->name.starts_with("--") ? flag : nullptr;
  }

  const Flag& by_prefix(const std::string& name) const {
    std::map<std::string, const Flag*> matches;
    std::vector<std::string> matching_names;
    std::vector<std::string> offered;
    for (const Flag& flag : flags_) {
      if (flag.refusal.empty()) offered.push_back(flag.name);
      if (!name.starts_with("--") || !key_of(flag.name).starts_with(key_of(name))) continue;
      if (matches.emplace(flag.canonical, &flag).second) matching_names.push_back(flag.name);
    }
    if (matches.empty()) throw InputError("unknown flag {}{}", name, did_you_mean(name, offered));
    if (matches.size() > 1) throw InputError("{} could be {}", name, fmt::join(matching_names, " or "));
    return *matches.begin()->second;
  }

  std::vector<Flag> flags_;
};

}  // namespace

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }

std::string canonical_name(const Option& option) {
  const std::string last = option.names.substr(option.names.find_last_of(", ") + 1);
  return is_positional(option) || last.starts_with("--") ? last : '-' + last;
}

std::vector<std::string> respell_flags(const Command& command, std::span<const std::string> arguments) {
  const Flags flags(command);
  std::vector<std::string> respelled;
  std::vector<std::string> positionals{"--"};
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string& argument = *next++;
    if (argument == "--") {
      positionals.insert(positionals.end(), next, arguments.end());
      break;
    }
    if (!looks_like_flag(argument)) {
      positionals.push_back(argument);
      continue;
    }
    const auto [flag, value] = flags.read(argument);
    if (!flag.refusal.empty()) throw InputError("{} is not supported: {}", flag.name, flag.refusal);
    if (!flag.takes_value) {
      respelled.push_back(value ? flag.canonical + '=' + *value : flag.canonical);
      continue;
    }
    if (!value && (next == arguments.end() || (looks_like_flag(*next) && flags.exactly(*next)))) {
      throw InputError("{} needs a value", flag.name);
    }
    respelled.insert(respelled.end(), {flag.canonical, value ? *value : *next++});
  }
  respelled.insert(respelled.end(), positionals.begin(), positionals.end());
  return respelled;
}

}  // namespace assay
