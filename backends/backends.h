#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "assay/runtime/backend.h"
#include "assay/runtime/session.h"

namespace assay {

/// Every back end, including those that this build lacks: they support no recipe, and say why.
std::span<const Backend> backends();

/// Adds one of your own, before anything else asks for a back end. Throws InputError when its name is taken.
void add_backend(const Backend& backend);

/// Throws InputError, listing the names, when there is none such.
const Backend& find_backend(std::string_view name);

/// Why this build or this machine cannot run a program with this recipe, if it cannot.
std::optional<std::string> cannot_run(const Recipe& recipe);

/// What export targets when the user names no back end: the fastest that supports the recipe.
const Backend& default_backend(const Recipe& recipe);

/// Loads a program on the back end it was exported for. 0 threads means default_threads().
Session open_session(const std::filesystem::path& program, int threads = 0);

}  // namespace assay
