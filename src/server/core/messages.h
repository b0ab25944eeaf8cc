// What the sender of a stream and the server tell each other. A client says the same in frames; see
// docs/protocol.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "headrace/load.h"
#include "ingest/stamper.h"

namespace headrace::server {

using ingest::Stamp;

// Describes some chunks of one batch, the end of a batch, or skip ranges.
struct Message {
  uint64_t number = 0;  // Dense within the stream, from zero.
  Stamp stamp;
  bool last = false;  // It ends its batch.
  uint64_t watermark = 0;
  size_t charge = 0;     // The memory that its chunks take.
  bool on_loan = false;  // Sent into a slot of the reserve, not on credit.
  std::vector<ingest::SkipRange> skips;
};

// Whether the head, which is the lowest unfinished batch, keeps later ones from ever being written.
enum class Stall {
  kNone,
  kSuspected,  // The head has been silent for a while.
  kDeclared,   // Every producer waits, and none of them has the head.
};

// Names the lowest message that the sender has no credit for.
struct LoanRequest {
  uint64_t number = 0;
  Stamp stamp;
  size_t charge = 0;
  Stall stall = Stall::kNone;
  uint64_t head = 0;
};

struct Credit {
  uint64_t granted = 0;          // A running total of bytes.
  size_t kept_for_head = 0;      // How much of the unspent part only the head may use.
  std::optional<uint64_t> loan;  // The number of a message that may be sent without credit.
};

// All that the sender has sent. It asks for the commit.
struct Totals {
  uint64_t messages = 0;
  uint64_t rows = 0;
  uint64_t bytes = 0;
  uint64_t watermark = 0;
  std::optional<absl::Duration> prepare_for;
  std::string fingerprint;  // If it is not empty, it replaces that of the load's spec.
};

// Refuses what no correct sender sends.
inline absl::Status Violation(const std::string& what) {
  return RefusedError("the client broke the protocol: " + what);
}

}  // namespace headrace::server
