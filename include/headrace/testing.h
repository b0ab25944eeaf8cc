// For tests: a sink that keeps its tables in memory, and checks of what every sink must do. Neither needs
// Arrow or a test framework.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "headrace/sink.h"

namespace headrace {
namespace memory {
struct Tables;
}  // namespace memory

// Has labels, positions, replacing, prepared loads, merged commits and transactions, for chunks in any
// format. A table keeps the format and schema of the load that made or replaced it, and refuses others.
// Thread-safe.
class MemorySink final : public Sink {
 public:
  enum class Step {
    kBegin,
    kWrite,
    kCommit,       // Or Prepare. Nothing is stored.
    kAfterCommit,  // It commits and then fails, which is what UnknownOutcomeError stands for.
  };

  MemorySink();

  // What readers see of the table, in order, each chunk in one range. Empty if there is no such table.
  std::vector<Chunk> Chunks(const std::string& table) const;

  // The next load that gets to `step` fails there with `error`. Several calls fail as many loads.
  void FailNext(Step step, absl::Status error);

  Capabilities capabilities() const override;
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) override;
  absl::StatusOr<TableSchema> Describe(const std::string& table) override;
  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override;
  absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table,
                                                          const std::string& name) override;
  absl::StatusOr<std::vector<Receipt>> CommitPrepared(const std::string& table,
                                                      const std::vector<std::string>& labels) override;
  absl::Status AbortPrepared(const std::string& table, const std::string& label) override;
  absl::StatusOr<std::vector<LoadState>> ListPrepared(const std::string& table) override;

 private:
  std::shared_ptr<memory::Tables> tables_;
};

// A sink, and how to put numbers into it and get them back.
struct SinkUnderTest {
  // It must have no table whose name begins with "conformance_".
  std::shared_ptr<Sink> sink = {};
  // Those of every load.
  std::string format = {};
  std::string schema = {};
  // A chunk with one row for each number, of at most 64 bytes a row. Called from several threads.
  std::function<absl::StatusOr<Chunk>(std::span<const int64_t> numbers)> encode = {};
  // The numbers that a reader of the table sees now, in the order of their rows. NotFound counts as none.
  // Also called while a load is open.
  std::function<absl::StatusOr<std::vector<int64_t>>(const std::string& table)> read = {};
  // If set, called before a table's first load.
  std::function<absl::Status(const std::string& table)> create_table = {};
  // A check fails when it has made no progress for this long.
  absl::Duration patience = absl::Seconds(60);
};

struct ConformanceResult {
  std::string check = {};    // The promise, such as "KeepsSourceOrder".
  absl::Status status = {};  // How it was broken, or OK.
  bool skipped = false;      // It needs a capability that the sink does not declare.
};

// Runs every check, through a server in this process and by calling the sink as a server would. It loads
// about a million rows, blocks until it is done, and leaves its tables behind.
std::vector<ConformanceResult> CheckConformance(const SinkUnderTest& subject);

}  // namespace headrace
