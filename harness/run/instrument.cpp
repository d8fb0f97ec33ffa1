#include "assay/harness/run/instrument.h"

#include "assay/harness/cache.h"
#include "assay/harness/supervision/machine_lock.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace {

// A reference takes under a kilobyte a token. Those of gates have a folder of their own, so that however many
// there are, they never push out one that history depends on.
constexpr std::uint64_t kept_limit = std::uint64_t{4} << 30;
constexpr std::uint64_t per_build_limit = 256 << 20;

}  // namespace

Instrument::Instrument(WorkerBuild reference_build, ReferenceSource source)
    : build_(std::move(reference_build)), source_(source) {}

const Inputs& Instrument::inputs(const Cell& cell) {
  const std::scoped_lock lock(inputs_mutex_);
  return input_source_.inputs(cell);
}

const Reference& Instrument::reference(const Cell& cell) {
  const Inputs& given = inputs(cell);
  const std::string key = given.checkpoint_hash + given.windows_hash;
  const std::scoped_lock one_at_a_time(references_mutex_);
  if (const auto found = references_.find(key); found != references_.end()) return found->second;

  // Assay's own float model is the reference for every engine, and no cell's limits are meant for it. A
  // repository that is not Assay's has no such worker, and uses this installation's.
  const Cell own_worker;
  const WorkerBuild build = std::filesystem::exists(build_.executable) ? build_ : WorkerBuild{};
  const std::string worker_hash = build.hash(own_worker);
  const std::filesystem::path file =
      source_ == ReferenceSource::this_build
          ? bounded_cache("references/by-build", per_build_limit) / hash_of(key + worker_hash)
          : bounded_cache("references/kept", kept_limit) / hash_of(key);

  std::optional<Reference> reference;
  if (source_ != ReferenceSource::renewed && use_cached(file)) reference = load_reference(file);
  if (!reference) {
    const MachineLock lock(MachineLock::For::work);
    reference = compute_reference(build.launch(own_worker), worker_hash, given);
    if (reference->report.ok()) save_reference(file, *reference);
  }
  return references_[key] = std::move(*reference);
}

}  // namespace assay
