#pragma once

#include <filesystem>
#include <string>

namespace assay {

/// $CXX, else c++. As in make, it is a piece of shell, such as "ccache g++".
std::string matrix_compiler();

/// Compiles a matrix's source file, runs it, and returns what it printed. The program is
/// cached until the file, or a header of the user's that it includes, changes. Throws InputError with the
/// compiler's or the program's own words when either fails.
std::string compile_and_print(const std::filesystem::path& source);

}  // namespace assay
