// The sizes that a load may have, and what its chunks are charged against a budget. Senders and servers both
// check these.
#pragma once

#include <cstddef>
#include <cstdint>

#include <absl/status/status.h>

#include "headrace/load.h"
#include "ingest/question.h"

namespace headrace::ingest {

inline constexpr size_t kChunkAlignment = 16;
// Charged per chunk for its bookkeeping, so that a budget also bounds a flood of tiny chunks.
inline constexpr size_t kChunkOverhead = 256;
inline constexpr uint64_t kMaxChunkRows = uint64_t{1} << 32;
inline constexpr size_t kMaxSmallLoadBytes = size_t{1} << 20;

constexpr size_t Aligned(size_t bytes) { return (bytes + kChunkAlignment - 1) & ~(kChunkAlignment - 1); }

// Checks the sizes that LoadSpec states.
inline constexpr size_t kMaxSourceParts = 50'000;
inline constexpr size_t kMaxRequestLabels = 10'000;
inline constexpr size_t kMaxTransactionTables = 1000;

absl::Status CheckLimits(const LoadSpec& spec);
absl::Status CheckLimits(const Question& question);
absl::Status CheckFingerprint(const std::string& fingerprint);
absl::Status CheckTableCount(size_t tables);
absl::Status CheckChunkRows(uint64_t rows);
absl::Status CheckStreamChunk(size_t chunk_bytes, size_t limit);
absl::Status CheckSmallLoad(size_t chunk_bytes, size_t limit);

// The memory that a small load takes on either side.
size_t ChargeOfSmallLoad(const LoadSpec& spec, size_t chunk_bytes);

}  // namespace headrace::ingest
