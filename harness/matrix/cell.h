#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "assay/harness/devices/spec.h"
#include "assay/harness/supervision/launch.h"
#include "assay/runtime/program/recipe.h"

namespace assay {

/// A bound that a metric must keep, such as kl <= 0.15.
struct Expectation {
  std::string metric;
  bool at_most = true;  ///< Or else at least.
  double bound = 0;

  bool operator==(const Expectation&) const = default;
};

/// How much work a model's cell is measured on. docs/matrices.md describes the settings of the same names.
struct Workload {
  int prompt = 0;
  int generate = 0;
  int depth = 0;
  int windows = 0;
  int window = 0;
  int steps = 0;
};

/// No count in a cell's settings is larger, so that sums of a few cannot overflow.
constexpr int max_cell_number = 1 << 20;

/// One thing to measure, as plain data.
struct Cell {
  std::string name;  ///< Such as "SmolLM2-135M-Instruct/xnnpack/8da4w/g32/kv/fp32".

  /// Its identity in history. A model's cell has "model", its recipe's keys and its workload's. A wrapped
  /// command has "command", a shell line. A Google Benchmark has "google_benchmark", a shell line that starts
  /// the binary, and "benchmark", the name of one benchmark. The rest are the matrix's own axes.
  Settings settings;

  std::vector<std::string> worker;  ///< The command that starts a user's worker; empty for Assay's own.
  Limits limits;                    ///< For each of its processes.
  int samples = 3;                  ///< Timing samples in a plain run.
  std::vector<Expectation> expectations;
  std::vector<std::string> advisory;  ///< Metrics that are reported but fail nothing.
  DeviceSpec device;                  ///< No part of its identity, so that devices can be compared.
  std::vector<std::string> files;     ///< What its worker or command needs in its folder on a remote device.

  std::string setting(const std::string& key, const std::string& absent = "") const;
  int number(const std::string& key) const;  ///< 0 when absent.
  bool is_advisory(std::string_view metric) const;

  bool has_model() const { return settings.contains("model"); }
  bool is_calibrated() const { return has_model() && settings.contains("calibration_tokens"); }
  bool is_scored() const { return has_model() && workload().windows > 0; }
  bool is_timed() const { return !has_model() || workload().prompt > 0; }
  bool is_timed_by_llama_main() const { return has_model() && settings.contains("llama_main"); }
  /// Whether it can run shows only there: on another machine, or in the user's own program.
  bool runs_elsewhere() const { return device.is_remote() || is_timed_by_llama_main(); }

  /// "command" or "google_benchmark" for a cell that one of Assay's wrappers measures, else empty.
  std::string wrapper() const;
  /// All zeros for a cell that stops after export.
  Workload workload() const;
  /// What the cell's worker is told: for a model, the recipe, the threads and the matrix's own axes.
  Settings worker_settings() const;
  /// The recipe of a model's cell, with room for its workload.
  Recipe recipe() const;

  bool operator==(const Cell&) const = default;
};

/// A matrix after expansion. No two cells of one device share a name or their settings.
struct Matrix {
  std::string name;
  std::vector<Cell> cells;

  /// In the order of their first cells.
  std::vector<DeviceSpec> devices() const;
};

}  // namespace assay
