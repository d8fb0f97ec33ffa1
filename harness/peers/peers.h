#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/harness/matrix/cell.h"

// Outside engines as back ends. The Python program in worker/ measures them; docs/peers.md is the manual.

namespace assay {

struct Peer {
  std::string_view backend;
  std::string_view extension;  ///< Of its programs.
};

inline constexpr std::array peers{Peer{"executorch", ".pte"}, Peer{"llama.cpp", ".gguf"},
                                  Peer{"coreml", ".mlpackage"}};

/// Whether the peers' worker measures this cell.
bool is_peer_cell(const Cell& cell);

/// For a cell that Assay exports and an outside engine runs, the settings of that export.
std::optional<Settings> own_export_settings(const Cell& cell);

/// The peer whose finished program is this cell's model, if that is what it is.
std::optional<Peer> peer_of_program(const Cell& cell);

/// Starts the worker on the build that the cell names, or else on the installed one.
std::vector<std::string> peer_command(const Cell& cell);

struct PeerBuild {
  bool available = false;
  std::string description;  ///< Changes whenever the build does. For an absent one, says how to add it.
};

/// Asks the worker. A relative `build` setting starts from `directory`, as it will when the cell runs.
PeerBuild find_peer_build(const Cell& cell, const std::filesystem::path& directory = {});

/// A hash of the worker's own code.
std::string peer_worker_hash();

}  // namespace assay
