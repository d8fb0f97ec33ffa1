#include "assay/harness/cache.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <memory>

#include "assay/harness/cli/upkeep/commands.h"
#include "assay/harness/installation.h"
#include "assay/results/json.h"
#include "assay/results/quantity.h"
#include "assay/results/table.h"
#include "assay/results/timestamp.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

struct CacheFlags {
  std::optional<std::string> trim;
  bool json = false;
};

std::string name_of(const CacheEntry& entry) { return entry.path.lexically_relative(cache_folder()); }

UnixTime last_use(const CacheEntry& entry) {
  return std::chrono::system_clock::to_time_t(std::chrono::file_clock::to_sys(entry.used));
}

Json json_of(const std::vector<CacheEntry>& entries) {
  Json list = Json::array();
  for (const CacheEntry& entry : entries)
    list.push_back({{"name", name_of(entry)}, {"bytes", entry.bytes}, {"used", last_use(entry)}});
  return list;
}

void print_entries(const std::vector<CacheEntry>& entries) {
  constexpr std::uint64_t small = 1 << 20;
  Table table({{"Entry"}, {"Size", Align::right}, {"Last used, UTC"}});
  std::vector<CacheEntry> unlisted;
  for (const CacheEntry& entry : entries) {
    if (entry.bytes < small) {
      unlisted.push_back(entry);
    } else {
      table.add({name_of(entry), format_bytes(entry.bytes), format_time(last_use(entry))});
    }
  }
  if (!unlisted.empty())
    table.add({fmt::format("{} small ones", unlisted.size()), format_bytes(total_of(unlisted))});
  if (!table.empty()) fmt::print("{}\n", table.text());
}

Exit run(const CacheFlags& flags) {
  const std::uint64_t limit = cache_limit();
  std::vector<CacheEntry> removed;
  if (flags.trim) removed = trim_cache(parse_bytes(*flags.trim));
  const std::vector<CacheEntry> entries = renewable_entries();
  if (flags.json) {
    const Json json{{"folder", cache_folder()},
                    {"bytes", total_of(entries)},
                    {"limit_bytes", limit},
                    {"entries", json_of(entries)},
                    {"removed", json_of(removed)}};
    fmt::print("{}\n", json_text(json, 2));
    return Exit::success;
  }
  print_entries(entries);
  if (flags.trim)
    fmt::print("Removed {}. What another Assay is using stays.\n", format_bytes(total_of(removed)));
  fmt::print("{} of at most {} (ASSAY_CACHE_LIMIT), in {}\n", format_bytes(total_of(entries)),
             format_bytes(limit), printable(cache_folder().string()));
  return Exit::success;
}

}  // namespace

Command cache_command() {
  const auto flags = std::make_shared<CacheFlags>();
  return {.name = "cache",
          .summary = "List the cached models and builds, or trim them",
          .example = "assay cache --trim 10GB",
          .options = {{"--trim", &flags->trim,
                       "Remove what has gone unused longest, down to this size; 0 for all"},
                      {"--json", &flags->json, "Print JSON"}},
          .run = [flags] { return run(*flags); }};
}

}  // namespace assay
