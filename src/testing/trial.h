// What a conformance check works with: a table of its own, a server, and the calls that a server would make.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/client.h"
#include "headrace/server.h"
#include "headrace/testing.h"
#include "sink/transaction.h"

namespace headrace::conformance {

// `count` numbers from `first` on.
struct Run {
  int64_t first = 0;
  int64_t count = 0;
};

// Returns OK if `holds`, or else FailedPrecondition with the message `otherwise`.
absl::Status Require(bool holds, std::string_view otherwise);

// Refuses `found` unless it is the runs, one after the other. `when` begins the message.
absl::Status CompareNumbers(std::string_view when, const std::vector<int64_t>& found,
                            const std::vector<Run>& runs);

class Trial {
 public:
  // A load that goes to the sink without a server, so that a check knows what the sink has been given.
  struct Part {
    Run rows;
    std::string label;
    std::optional<PositionMove> position;
  };
  struct Written {
    std::unique_ptr<sink::Transaction> transaction;
    std::vector<PendingLoad> loads;
  };

  Trial(const SinkUnderTest& subject, std::string table) : subject_(subject), table_(std::move(table)) {}

  // Creates the table if the subject does that, and starts a server with little memory.
  absl::Status Start();

  const SinkUnderTest& subject() const { return subject_; }
  const std::string& table() const { return table_; }
  Client& client() { return *client_; }

  // Fills in the table, unless `spec` has one, and the format and schema.
  LoadSpec Complete(LoadSpec spec) const;
  absl::StatusOr<Chunk> Encode(Run rows) const;
  absl::Status Append(Producer& producer, Run rows) const;

  // These go through the server. Send appends the rows and leaves the stream open; Load also commits it.
  absl::StatusOr<std::unique_ptr<Stream>> Send(Run rows, const LoadSpec& spec = {});
  absl::StatusOr<Receipt> Load(Run rows, LoadSpec spec = {});

  // Without the server: begins one insert for all the parts, writes them and closes the writer.
  absl::StatusOr<Written> Write(const std::vector<Part>& parts, bool replace = false,
                                bool wait_to_begin = true);
  // Commits and waits until the rows are visible, or else aborts. Ends the transaction.
  absl::Status Commit(Written& written);

  // For transactions: creates a second table as Start does the first, and returns its name.
  absl::StatusOr<std::string> AddTable() const;
  // A transaction on these two tables.
  LoadSpec Transaction(const std::string& first, const std::string& second, std::string label) const;
  absl::StatusOr<Chunk> Encode(Run rows, uint32_t table) const;

  absl::StatusOr<std::vector<int64_t>> Read(const std::string& table = "") const;  // Empty: the first.
  absl::Status Expect(std::string_view when, const std::vector<Run>& runs,
                      const std::string& table = "") const;

 private:
  // Repeats `call` after each wake for as long as it answers Blocked().
  absl::Status RetryWhileBlocked(const std::function<absl::Status(const Waker&)>& call) const;
  absl::Status WriteParts(const std::vector<Part>& parts, Written& written) const;

  const SinkUnderTest& subject_;
  const std::string table_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<Client> client_;
};

}  // namespace headrace::conformance
