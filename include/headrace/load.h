// What the sending and the receiving half both say about a load: its request, its result and its errors.
//
// These hold in every header, unless a call says otherwise:
// - Arguments are copied, or used only until the call returns. Results are the caller's, and a reference that
//   is returned lasts as long as the object that gave it.
// - Structs are plain values, and free functions are thread-safe. Each class says which threads may call it,
//   and may be destroyed once no other thread is calling it. Never destroy a client or a server in a callback
//   or a sink that it calls.
// - Errors are returned. No exception leaves the library, and no message is empty.
// - Later releases may add fields, calls and enum values. So set fields by name, and give a switch a default.
//   Every field has a default, so leaving one out gives no warning. The namespaces within `headrace` are
//   private.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

// The release of these headers. The number is 10000 * major + 100 * minor + patch.
#define HEADRACE_VERSION "0.2.0"
#define HEADRACE_VERSION_NUMBER 200

namespace headrace {

// How producers tell the order of their rows.
enum class Order {
  kParallel,   // Many producers. The host numbers each batch, and the sink sees them by rising index.
  kSerial,     // One producer at a time. The sink sees rows as they were appended.
  kUnordered,  // Many producers. The sink sees rows as they arrive.
};

// What to do with a column that the load has and the table lacks.
enum class OnNewColumn { kFail, kIgnore, kAdd };

// What an upsert does with a column that the table has and the load lacks.
enum class MissingColumns {
  kKeep,     // The stored row keeps its value. A new row gets the column's default.
  kDefault,  // The column becomes its default, or NULL.
};

// What a load does to a table, for Access::authorize_operation.
enum class Operation {
  kAppend,
  kUpsert,   // Replaces or deletes rows by their primary key.
  kReplace,  // Removes all rows, or those that meet a condition.
  kCreate,
  kAlter,  // Adds columns, or gives the table others.
};

// Who has sent a load.
struct Requester {
  std::string user = {};  // Empty where the server has no credentials.
  // The peer's HOST:PORT, or "unix:pid=N,uid=N" on a Unix socket. Empty within the server's process.
  std::string address = {};
};

// Opaque to Headrace: for a host's client to talk to the host's sink.
using Metadata = std::map<std::string, std::string>;

// Moves a named place in a source (a Kafka offset, an LSN) in the same transaction as the rows.
struct PositionMove {
  auto operator<=>(const PositionMove&) const = default;

  std::string name = {};
  // The load fails unless this is the stored value. Unset: none is stored.
  std::optional<std::string> expected = {};
  std::string value = {};
};

// How a table that a load creates arranges its rows. A table that exists must agree with what is not empty.
struct TableShape {
  auto operator<=>(const TableShape&) const = default;
  bool empty() const { return key.empty() && partitioned_by.empty() && sorted_by.empty(); }

  std::vector<std::string> key = {};  // The columns of the primary key.
  std::string partitioned_by = {};    // As SQL, such as "year(day), country".
  std::string sorted_by = {};         // As SQL, such as "lower(name), day DESC".
};

// A part of a load's source, such as a file, that goes into a table at most once.
struct SourcePart {
  std::string name = {};  // 1 to 255 bytes.
  // Stored with it, to tell later whether the part has changed. At most 256 bytes.
  std::string fingerprint = {};
};

// A further table of a transaction. The fields mean what they do in LoadSpec, whose format it shares.
struct TableLoad {
  auto operator<=>(const TableLoad&) const = default;

  std::string table = {};
  std::string schema = {};
  bool create_if_missing = true;
  bool replace = false;
  OnNewColumn on_new_column = OnNewColumn::kFail;
  std::optional<MissingColumns> missing_columns = {};
  bool upsert = false;
  bool recreate = false;
  TableShape shape = {};
  std::optional<PositionMove> position = {};  // A transaction with one here cannot be prepared.
  std::set<Operation> denied = {};
};

// One load: one transaction on one table or, with `more_tables`, on several.
struct LoadSpec {
  size_t table_count() const { return 1 + more_tables.size(); }
  // The load as one of its tables has it, where 0 is `table`.
  LoadSpec ForTable(size_t index) const;
  // The other way: adds to `more_tables` what a TableLoad has of `one`.
  void AddTable(LoadSpec one);

  std::string table = {};  // 1 to 1,024 bytes.
  // How chunks are encoded, and their schema in that encoding (at most 2 MiB). Only the sink reads these;
  // headrace/columnar.h sets them for Arrow.
  std::string format = {};
  std::string schema = {};
  Order order = Order::kSerial;
  // A label commits at most once per table, so a retry with the same label is safe. Generated if empty.
  // At most 256 bytes.
  std::string label = {};
  // Identifies the source (at most 256 bytes). If a label committed with one fingerprint and comes again with
  // another, that is an error rather than a duplicate. An empty fingerprint matches any.
  std::string fingerprint = {};
  bool create_if_missing = true;
  bool replace = false;  // The load's rows replace the table's, atomically.
  OnNewColumn on_new_column = OnNewColumn::kFail;
  std::optional<PositionMove> position = {};
  // How long the answer waits for a sink that shows rows only some time after their commit. Past it, the load
  // succeeds with Receipt::visible false.
  absl::Duration visible_timeout = absl::Minutes(1);
  Metadata metadata = {};  // At most 1 MiB.
  // Tells this try from others with the same label, so that after a lost answer it can recognize its own
  // commit. Generated if zero. Otherwise it must be below 2^63.
  uint64_t attempt = 0;

  // A sink that stores no labels refuses one that the caller chose, since a retry would load its rows again.
  // This says that the label promises nothing. It is set when a label is generated.
  bool label_is_only_a_name = false;
  // The sink keeps the label as long as the table, and not only for its retention. It is set for a load of
  // files or Arrow data whose label the caller chose.
  bool keep_label = false;

  // A load with any of the next three is never merged with others. With the first or the last, it cannot be
  // prepared.

  // A condition in SQL. The load's rows replace those of the table that meet it, and must meet it too. The
  // load fails if another adds such rows while it runs. At most 1 MiB.
  std::string replace_where = {};
  TableShape shape = {};
  // Stored with the rows, for as long as the table. The load fails with AlreadyExists if one has been stored
  // before; Ingest::LookupParts tells which. At most 50,000, of 2 MiB in all.
  std::vector<SourcePart> parts = {};

  // For an upsert. Unset is kKeep, except that a JSON file whose rows lack keys is then refused.
  std::optional<MissingColumns> missing_columns = {};

  // Rows replace or delete those with their primary key, and a table without one is refused. A database needs
  // this to upsert. In a lake, every load into a table with a key does so anyway.
  bool upsert = false;

  // Makes the load a transaction, whose rows become visible in all its tables at once. Chunk::table tells
  // where each chunk goes. Every table stores the label, and `table` stores `position`. The receipt counts
  // the rows of all. At most 1,000 tables, each named once. It cannot have `replace_where` or `parts`, nor be
  // an async small load.
  std::vector<TableLoad> more_tables = {};

  // Drops the table, if it exists, and creates it with the load's columns and `shape`, all in the load's
  // commit. Its labels and other positions go with it. The new table keeps the old one's options, and its
  // order and partitions if they still fit. Such a load is never merged, and cannot be prepared.
  bool recreate = false;

  // Where the rows come from, in words for people, such as a file's name. Listings of loads and the lake's
  // history show it. At most 256 bytes.
  std::string source = {};

  // The server sets these two for its sink. A client does not send them.

  Requester requester = {};
  // What the load could turn out to do, and its user may not. With kCreate or kAlter here, the server has
  // turned `create_if_missing` or OnNewColumn::kAdd off. With kUpsert, a sink in which any load into a table
  // with a key replaces rows must refuse such a table.
  std::set<Operation> denied = {};
};

// How a small load, which is one chunk, shares a transaction with others. It keeps its own label, receipt and
// error either way.
struct MergeOptions {
  enum class Mode {
    kSync,   // Answered once it is durable and visible.
    kAsync,  // Answered once the server holds it. A crash may still lose it; its label tells its fate.
    kOff,    // A transaction of its own.
  };
  Mode mode = Mode::kSync;
  // The longest that a transaction stays open to further loads. Never a wait: an idle sink commits at once.
  absl::Duration interval = absl::Seconds(1);
};

// Proof of a commit.
struct Receipt {
  std::string label = {};
  uint64_t rows = 0;
  uint64_t bytes = 0;                    // Of the chunks as appended, before any compression.
  std::optional<int64_t> snapshot = {};  // The version that made the rows visible, if the sink has versions.
  bool duplicate = false;  // The label had committed before; this is the receipt of that commit.
  bool durable = true;     // False only in the answer to MergeOptions::Mode::kAsync.
  bool visible = true;     // False while readers may not see it: async, prepared, or not yet published.
  uint64_t bad_rows = 0;   // Left out by the reader, in this call. The sink does not store it.
  Metadata metadata = {};
  uint64_t attempt = 0;  // LoadSpec::attempt of the load that committed. Zero if the sink does not store it.
};

// What is known of a label.
struct LoadState {
  enum class Phase {
    kAbsent,     // Never used, failed or forgotten. The label is free.
    kRunning,    // A load is using it now.
    kPrepared,   // Durable, and waiting for CommitPrepared.
    kCommitted,  // Cannot be lost, but readers do not see it yet.
    kVisible,
  };
  Phase phase = Phase::kAbsent;
  Receipt receipt = {};  // From kPrepared on.
  std::string fingerprint = {};
  absl::Time expires = absl::InfiniteFuture();  // When a prepared load is given up.
  absl::Status failure = {};  // Why the last load with this label failed, if the server still remembers.
  // The other tables of a prepared transaction. Only a user who may load them all can commit or abort it. A
  // sink's Lookup sets them, and clients are not told.
  std::vector<std::string> more_tables = {};
  // Likewise, PendingLoad::requester's user of a prepared load. See Access::authorize_operation.
  std::string user = {};
};

// A load that is running on a server, or that has failed there. See Ingest::ListLoads.
struct LoadActivity {
  std::string table = {};
  // Small loads that wait for the same thing are counted together, and then have no label, requester or
  // source.
  uint64_t loads = 1;
  std::string label = {};
  Requester requester = {};
  std::string source = {};
  absl::Time time = {};  // When it began or, for a failure, when it failed.
  uint64_t rows = 0;     // Received so far.
  uint64_t bytes = 0;
  std::string waiting_for = {};  // In words. Empty for a failure.
  absl::Status failure = {};
};

// A table's columns, so that a client can cast before it sends.
struct TableSchema {
  std::string format = {};
  std::string schema = {};
};

// Calls that must not block take a Waker, and return Blocked() when they cannot go on. They have then changed
// nothing, and call the waker once when trying again may help. A waker may run on any thread, even before the
// blocked call has returned. It should only schedule work: it must not block or throw.
using Waker = std::function<void()>;

// "Blocked" is a failing status so that a caller who forgets it sees an error instead of losing rows.
absl::Status Blocked();
bool IsBlocked(const absl::Status& status);

// How a load ended.
enum class Outcome {
  kCommitted,
  kDuplicate,  // Its label had committed before. Nothing was added.
  kRefused,    // Rolled back because of its data or request: the same load would fail again.
  kFailed,     // Rolled back for another reason.
  kUnknown,    // It may have committed. Ask for its label, or retry with that label.
};
Outcome OutcomeOf(const absl::StatusOr<Receipt>& result);

// The errors that mean kRefused (any InvalidArgument does) and kUnknown. Every other error means kFailed.
absl::Status RefusedError(std::string_view message);
absl::Status UnknownOutcomeError(std::string_view message);

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Where a client or a server logs: to `callback` if it is set, else to the spdlog logger of this name if the
// host has registered one, else nowhere. The callback runs on the library's threads and must not call back
// in.
struct LogOptions {
  std::function<void(LogLevel, std::string_view)> callback = {};
  std::string logger = "headrace";
};

}  // namespace headrace
