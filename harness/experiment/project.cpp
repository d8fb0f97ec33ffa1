#include "assay/harness/experiment/project.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "assay/harness/cache.h"
#include "assay/harness/peers/peers.h"
#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

const std::string assay_worker = "build/assay-worker";
const std::string assay_build =
    "{ [ -e build/build.ninja ] || cmake -S . -B build -G Ninja -DASSAY_BUILD_TESTS=OFF; } && cmake --build "
    "build --target assay-worker";

bool is_assay(const Repository& repository) {
  return fs::exists(repository.root() / "harness/worker/main.cpp");
}

/// A build from outside the repository is the same for both sides, which would pass any change.
void require_own_peer_builds(const Matrix& matrix) {
  for (const Cell& cell : matrix.cells) {
    const fs::path build = cell.setting("build");
    if (is_peer_cell(cell) && (build.empty() || build.is_absolute())) {
      throw InputError(
          R"({} would run the same build at every commit; give a path from the repository's root, as in axis("build", {{"."}}))",
          cell.name);
    }
  }
}

/// So is a worker that the device has.
void require_pushed_workers(const Matrix& matrix) {
  for (const Cell& cell : matrix.cells) {
    if (needs_model_worker(cell) && !cell.device.worker.empty())
      throw InputError("{} would run its own worker at every commit; leave out its `worker`",
                       cell.device.name);
  }
}

bool has(const std::vector<Cell>& cells, const Cell& cell) {
  return std::ranges::count(cells, cell.settings, &Cell::settings) > 0;
}

/// The cells that flags alone describe.
Matrix matrix_from_flags(const ProjectOptions& options) {
  Matrix matrix{.name = options.google_benchmark.empty() ? "commands" : "benchmarks"};
  for (const std::string& line : options.commands) {
    const Cell cell{.name = line, .settings = {{"command", line}}};
    if (!has(matrix.cells, cell)) matrix.cells.push_back(cell);
  }
  if (!options.worker.empty()) {
    matrix.name = "worker";
    matrix.cells.push_back({.name = options.worker,
                            .settings = {{"worker", options.worker}},
                            .worker = {"/bin/sh", "-c", options.worker}});
  }
  if (matrix.cells.empty() && options.google_benchmark.empty()) {
    throw InputError("nothing to measure: give a MATRIX, --command, --google-benchmark or --worker");
  }
  return matrix;
}

Matrix load_unfiltered(const std::string& matrix, MatrixOptions options) {
  options.filter.clear();
  return load_matrix(matrix, options);
}

}  // namespace

Project::Project(const Repository& repository, ProjectOptions options)
    : repository_(repository),
      options_(std::move(options)),
      filter_(name_filter(options_.matrix_options.filter)),
      plan_{options_.build.value_or(""), options_.keep} {
  if (options_.matrix.empty()) {
    matrix_ = matrix_from_flags(options_);
    matrix_.cells = choose_devices(filtered(matrix_.cells), options_.matrix_options.devices);
    devices_ = Matrix{.cells = choose_devices({Cell{}}, options_.matrix_options.devices)}.devices();
    return;
  }
  if (!options_.commands.empty() || !options_.google_benchmark.empty()) {
    throw InputError(
        "give a MATRIX or --command and --google-benchmark, not both; a matrix can hold commands too");
  }
  matrix_ = load_matrix(options_.matrix, options_.matrix_options);
  devices_ = matrix_.devices();
  require_pushed_workers(matrix_);
  if (!is_assay(repository)) require_own_peer_builds(matrix_);
  const bool has_models = std::ranges::any_of(matrix_.cells, needs_model_worker);
  if (!has_models && !options_.worker.empty()) {
    throw InputError("--worker measures models, and {} has none; name its worker in the matrix",
                     options_.matrix);
  }
  if (!has_models || options_.build || !options_.worker.empty()) return;

  if (!is_assay(repository)) {
    throw InputError("{} is not Assay's repository, so give --build and --worker to measure {} in it",
                     repository.root().string(), options_.matrix);
  }
  plan_assay_build();
}

void Project::plan_assay_build() {
  plan_.command = assay_build;
  std::vector<std::string> workers{assay_worker};
  for (const std::string& platform : platforms_needed()) {
    plan_.command += " device-worker-" + platform;
    workers.push_back(worker_for(platform, assay_worker));
  }
  // Assay's worker needs nothing else from its tree, but a command in the matrix may.
  if (std::ranges::all_of(matrix_.cells, needs_model_worker))
    plan_.keep.insert(plan_.keep.end(), workers.begin(), workers.end());
}

/// Of those that this installation was built for, and so has the tools for. A device that cannot be asked may
/// need any.
std::set<std::string> Project::platforms_needed() const {
  std::set<std::string> built = built_platforms();
  std::set<std::string> needed;
  for (const DeviceSpec& spec : devices_) {
    if (!spec.architecture.empty()) needed.insert("linux-" + spec.architecture);
    if (!spec.architecture.empty() || !spec.is_remote() || built.empty()) continue;
    if (options_.slurm) return built;
    try {
      const std::shared_ptr<Device> device = open_device(spec);
      const DeviceTurn turn = device->take_turn(MachineLock::For::work);
      needed.insert(device->platform());
    } catch (const DeviceFault&) {
      return built;
    }
  }
  std::erase_if(built, [&](const std::string& platform) { return !needed.contains(platform); });
  return built;
}

std::string Project::fingerprint() const {
  std::string text = fmt::format("{}\n{}\n{}\n{}\n", plan_.command, options_.worker,
                                 options_.google_benchmark, options_.matrix_options.filter);
  for (const Cell& cell : matrix_.cells) {
    text += fmt::format("{} {} {}", cell.name, cell.limits.memory_bytes, fmt::join(cell.worker, " "));
    for (const auto& [key, value] : cell.settings) text += fmt::format(" {}={}", key, value);
  }
  for (const DeviceSpec& device : devices_) text += device.is_host() ? "" : device.fingerprint();
  return hash_of(text);
}

WorkerBuild Project::worker_in(const fs::path& folder) const {
  fs::path worker = options_.worker.empty() ? assay_worker : options_.worker;
  // The user's own copy is the same file for both sides, which would pass any change.
  if (worker.is_absolute() && !options_.matrix.empty()) {
    throw InputError("--worker {} must be a path from the repository's root, such as {}", options_.worker,
                     assay_worker);
  }
  return {.executable = folder / worker, .directory = folder};
}

void Project::check_metrics(const std::vector<std::string>& names) const {
  if (!options_.google_benchmark.empty() || !std::ranges::all_of(matrix_.cells, needs_model_worker)) return;
  for (const std::string& name : names) {
    if (!is_known_metric(name)) metric_named(name);
  }
}

std::vector<Cell> Project::filtered(std::vector<Cell> cells) const {
  std::erase_if(cells, [&](const Cell& cell) { return !selects(cell.name); });
  return cells;
}

std::vector<Cell> Project::list_benchmarks(const BuiltCommit& built) const {
  const std::string& line = options_.google_benchmark;
  // The binary may run nowhere but on a device.
  const std::shared_ptr<Device> device = open_device(devices_.front());
  const DeviceTurn turn = device->take_turn(MachineLock::For::work);
  const CommandResult result = run_command(device->reach(
      {{"sh", "-c",
        fmt::format("{} {} --benchmark_list_tests=true", shell_line(device->spec().launcher), line)},
       device->place_entries(built.build.directory, {"."}),
       {.seconds = 60}}));
  if (!result.succeeded) {
    throw BuildFailure(built.commit, fmt::format("`{}` cannot list its benchmarks at {}: it {}\n{}", line,
                                                 built.commit.label(), result.ending, result.log));
  }
  std::vector<Cell> cells;
  std::istringstream names(result.output);
  for (std::string name; std::getline(names, name);) {
    const Cell cell{.name = name, .settings = {{"google_benchmark", line}, {"benchmark", name}}};
    if (!name.empty() && !has(cells, cell)) cells.push_back(cell);
  }
  return choose_devices(filtered(cells), options_.matrix_options.devices);
}

Matrix Project::matrix(const BuiltCommit& built) const {
  Matrix matrix = matrix_;
  if (!options_.google_benchmark.empty())
    std::ranges::move(list_benchmarks(built), std::back_inserter(matrix.cells));
  return matrix;
}

/// Both commits' own versions of the matrix, when it lives in the repository and they differ.
std::optional<BothSides<std::vector<Cell>>> Project::edited_matrices(const Commit& base,
                                                                     const Commit& head) const {
  const bool builtin = !fs::path(options_.matrix).has_extension();
  const fs::path path = builtin
                            ? fs::path("configs") / (options_.matrix + ".cpp")
                            : fs::weakly_canonical(options_.matrix).lexically_relative(repository_.root());
  const BothSides<std::optional<std::string>> sources = {repository_.file_at(base, path),
                                                         repository_.file_at(head, path)};
  if (!sources[base_side] || !sources[head_side] || sources[base_side] == sources[head_side])
    return std::nullopt;

  BothSides<std::vector<Cell>> cells;
  const ScratchFolder scratch;
  try {
    for (const Side side : {base_side, head_side}) {
      write_file(scratch.path() / path.filename(), *sources[side]);
      cells[side] =
          filtered(load_unfiltered(scratch.path() / path.filename(), options_.matrix_options).cells);
    }
  } catch (const InputError&) {
    fmt::print(stderr,
               "note: a version of {} does not compile alone, so cells removed from it go unnoticed\n",
               path.string());
    return std::nullopt;
  }
  return cells;
}

std::vector<PlannedCell> Project::cells(const BuiltCommit& base, const BuiltCommit& head,
                                        const DeviceSpec& device) const {
  BothSides<std::vector<Cell>> declared = {matrix(base).cells, matrix(head).cells};
  std::vector<Cell> all = declared[head_side];
  if (const auto edited =
          options_.matrix.empty() ? std::nullopt : edited_matrices(base.commit, head.commit)) {
    declared = *edited;
    all.insert(all.end(), declared[head_side].begin(), declared[head_side].end());
  }
  all.insert(all.end(), declared[base_side].begin(), declared[base_side].end());
  for (std::vector<Cell>* list : {&all, &declared[base_side], &declared[head_side]})
    std::erase_if(*list, [&](const Cell& cell) { return cell.device.name != device.name; });

  std::vector<PlannedCell> plans;
  for (const Cell& cell : all) {
    // A cell whose settings were edited keeps its name, and is measured on both sides with the new ones.
    const auto is_cell = [&](const Cell& other) {
      return other.name == cell.name || other.settings == cell.settings;
    };
    if (std::ranges::any_of(plans, is_cell, &PlannedCell::cell)) continue;
    const bool in_base = std::ranges::any_of(declared[base_side], is_cell);
    const bool in_head = std::ranges::any_of(declared[head_side], is_cell);
    plans.push_back({cell, {in_base || !in_head, in_head || !in_base}});
    plans.back().cell.device = device;
  }
  if (plans.empty()) throw InputError("there is no cell to measure; check --filter");
  return plans;
}

}  // namespace assay
