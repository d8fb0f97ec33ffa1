#pragma once

#include <span>

#include "assay/results/store/store.h"

namespace assay {

/// The scripts that build the schema. A database's version is the number that it has had applied, so a
/// released script never changes: a new one is appended.
std::span<const char* const> migrations();

/// Applies, in one transaction, those of `scripts` that the database lacks. Throws std::invalid_argument,
/// before writing anything, when it is another program's or has had more.
void migrate(Store& store, std::span<const char* const> scripts = migrations());

/// SQLite's application id of a results database: "Asay".
constexpr int assay_application_id = 0x41736179;

}  // namespace assay
