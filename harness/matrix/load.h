#pragma once

#include <string>
#include <vector>

#include "assay/harness/matrix/cell.h"

namespace assay {

/// What a command line may change about a matrix. An empty field changes nothing.
struct MatrixOptions {
  std::string model;                 ///< Replaces every model that has trained weights.
  std::string text;                  ///< A file to score in place of the bundled text.
  std::string calibration_file;      ///< A file to calibrate on in place of the bundled text.
  std::string filter;                ///< Keeps the cells whose name this regular expression is found in.
  std::vector<std::string> devices;  ///< As choose_devices() takes them.
};

/// Each of `devices` is the name of one that some cells have, and keeps those; or it is an address, or a
/// device that no cell has, and gets every cell. Throws InputError on an unknown name.
std::vector<Cell> choose_devices(const std::vector<Cell>& cells, const std::vector<std::string>& devices);

std::vector<std::string> builtin_matrices();

/// A MATRIX as users write it: a built-in name, or a .cpp file, which is compiled on first use and gives the
/// matrix its name. Throws InputError when it is unknown, does not compile, or has no cell left.
Matrix load_matrix(const std::string& matrix, const MatrixOptions& options = {});

}  // namespace assay
