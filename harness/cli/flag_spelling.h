#pragma once

#include <span>
#include <string>
#include <vector>

#include "assay/harness/cli/command.h"

namespace assay {

bool is_positional(const Option& option);

/// The option's last name, which is its long one: "--use_kv_cache" for "-kv,--use_kv_cache".
std::string canonical_name(const Option& option);

/// Rewrites a command's arguments, as argparse's and gflags' users type them, into the form that the parser
/// takes: flags by their canonical names, then "--" and the positional arguments. It knows one or two dashes,
/// dashes for underscores, unique prefixes, "--flag=value", "-G32", "--noflag" and negative numbers.
/// Throws InputError on a flag that is unknown, ambiguous or refused, or that lacks its value.
std::vector<std::string> respell_flags(const Command& command, std::span<const std::string> arguments);

}  // namespace assay
