// The built-in store: a DuckLake 1.0 lake, which is Parquet files and a SQL catalog. The files are in a
// folder or on S3, and the catalog in SQLite or PostgreSQL.
//
// A table's name is TABLE or SCHEMA.TABLE, and matches whatever the case of its ASCII letters. The schema is
// `main` unless one is given. A part that holds a dot goes in double quotes, as in SQL.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "headrace/load.h"
#include "headrace/sink.h"

namespace headrace {
namespace lake {
struct OpenLake;
}  // namespace lake

struct LakeOptions {
  // Off, so that a mistyped path is an error instead of an empty lake.
  bool create_if_missing = false;
  // How long a commit waits while another process holds the catalog.
  absl::Duration busy_timeout = absl::Seconds(60);
  // How long a label that commits through this object is remembered. A retry after that loads its rows again.
  // A label with LoadSpec::keep_label lasts as long as its table instead.
  absl::Duration label_retention = absl::Hours(7 * 24);
  // For tables with a primary key: half caches their indexes, and half holds the rows being published.
  size_t key_memory_bytes = size_t{256} << 20;
  // Commits to such a table wait while this many of its earlier ones are not yet visible.
  int max_waiting_versions = 64;
  // Where a lake that is created keeps its files: a folder, or s3://BUCKET/PREFIX. Only a PostgreSQL catalog
  // needs it; a SQLite one has data/ beside it by default. The catalog remembers it, and refuses another. If
  // DuckDB has stored a relative one, this says which folder that is.
  std::string data_path = {};
  // Such as http://127.0.0.1:8333. Empty: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, or else AWS itself. The
  // region and the credentials come from the usual AWS variables and files.
  std::string s3_endpoint = {};
  // Others take over the work of a process that has been silent for this long. From 100 ms to a day.
  absl::Duration lease = absl::Seconds(30);  // A load that began before so long a freeze cannot commit.
  // Stored with each snapshot that this object makes. A lake with the option require_commit_message needs
  // one.
  std::string commit_message = {};
};

// DuckLake's options, by name: target_file_size, parquet_compression, parquet_compression_level,
// parquet_row_group_size, parquet_version, data_inlining_row_limit, sort_on_insert, auto_compact and
// rewrite_delete_threshold. Headrace adds on_new_column and time_precision. For a table with a primary key,
// also hive_file_pattern, async_publish and deleted_key_retention.
using TableOptions = std::map<std::string, std::string>;

struct SortKey {
  std::string column = {};  // One without children.
  bool descending = false;
  bool nulls_first = false;
  std::string expression = {};  // In place of `column`: SQL such as lower(name).
};
using SortOrder = std::vector<SortKey>;

// How a table arranges its rows in files.
struct TableLayout {
  SortOrder sorted_by = {};  // Empty: by the key if there is one, or else in the order of loading.
  // The columns of the primary key, which become NOT NULL. Every load into a table that has one is an upsert,
  // and a row whose column `__op` is 1 or "delete" deletes its key. The rest needs a key. None can change.
  std::vector<std::string> key = {};
  int buckets = 1;  // The table's tablets, from 1 to 256. The first key column's hash chooses one.
  // Of two rows with one key, the larger value here wins. Empty: the later row does.
  std::string sequence = {};

  // With or without a key: SQL such as "year(day), country". Each part is a column, or year, month, day or
  // hour of one, or bucket(N, COLUMN). A file then has only rows that agree in all of them.
  std::string partitioned_by = {};
};

// Changes that are made together, in this order. Only top-level columns can change.
struct TableChange {
  // To any type that holds every value exactly. Unless that is a widening, the table's rows are rewritten.
  arrow::FieldVector retype_columns = {};
  std::vector<std::string> drop_columns = {};
  std::vector<std::pair<std::string, std::string>> rename_columns = {};  // The old name, and the new.
  // To a wider integer of the same signedness, or from FLOAT to DOUBLE.
  arrow::FieldVector widen_columns = {};
  arrow::FieldVector add_columns = {};      // The rows that are there get their defaults, or NULL.
  std::optional<SortOrder> sorted_by = {};  // Unset keeps the order, and empty removes it.
  TableOptions options = {};
  // As in TableLayout. Unset keeps it, and empty removes it. Compaction applies it to the rows that are
  // there.
  std::optional<std::string> partitioned_by = {};
  // In the same schema. Empty keeps the name. Labels and positions stay with the table.
  std::string new_name = {};
};

struct ColumnInfo {
  std::string name = {};
  std::string type = {};  // As SQL spells it, such as BIGINT or VARCHAR[].
  bool nullable = true;
  std::optional<std::string> default_value = {};  // As text, or as SQL if DuckDB has stored an expression.
};

// A table at the newest snapshot.
struct TableInfo {
  std::string name = {};  // In the form that finds the table again.
  std::vector<ColumnInfo> columns = {};
  TableOptions options = {};   // Those in force, whether set on the table, its schema or the lake.
  std::string sorted_by = {};  // As SQL. Empty if it has no sort order.
  int64_t snapshot = 0;
  uint64_t inlined_rows = 0;
  uint64_t files = 0;
  uint64_t file_bytes = 0;
  uint64_t history_bytes = 0;  // As in TableStorage.
  uint64_t smallest_file_bytes = 0;
  uint64_t largest_file_bytes = 0;
  // The next three are zero unless the table has a sort order that can be evaluated.
  uint64_t unsorted_files = 0;     // Not known to be in that order.
  uint64_t overlapping_files = 0;  // Whose range of the first sort column meets that of another sorted run.
  uint64_t overlap_depth = 0;      // The most runs that one value of that column may be in. One is ideal.
  // As in TableLayout. Empty and zero without a primary key.
  std::vector<std::string> key = {};
  int buckets = 0;
  std::string sequence = {};
  uint64_t waiting_versions = 0;  // Commits that readers do not see yet.

  std::string partitioned_by = {};  // As in TableLayout.
  uint64_t partitions = 0;          // Those that have files.
};

// What one Lake object has done for tables with a primary key, since it was opened.
struct PublishStats {
  uint64_t versions_published = 0;
  uint64_t publishes = 0;         // Transactions that made one or more versions visible.
  uint64_t failures = 0;          // Attempts that failed. Each is retried.
  uint64_t conflicts = 0;         // Attempts that were redone, because another writer changed the table.
  uint64_t writer_waits = 0;      // Times that a commit met LakeOptions::max_waiting_versions.
  uint64_t waiting_versions = 0;  // Now, in the tables that it is publishing.
  uint64_t index_memory_bytes = 0;
  uint64_t index_bytes_read = 0;  // From stored indexes.
  uint64_t rows_indexed = 0;      // Whose keys were read from data files.
};

// Keeps the rows whose column compares so with the value, or those that meet `condition`. NULL never
// compares, and NaN is above every number.
struct ScanFilter {
  enum class Op { kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual };
  std::string column = {};  // One without children.
  Op op = Op::kEqual;
  std::string value = {};      // As text, which must be exactly a value of the column's type.
  std::string condition = {};  // In place of the others: SQL such as "total > 100 AND country = 'DE'".
};

// What a filter's use of statistics has saved.
struct ScanReport {
  uint64_t files = 0;
  uint64_t files_skipped = 0;
  uint64_t row_groups = 0;  // Of the files that have been opened so far.
  uint64_t row_groups_skipped = 0;
};

struct ScanOptions {
  std::optional<int64_t> snapshot = {};   // Unset: the newest.
  std::vector<std::string> columns = {};  // Empty: all.
  std::optional<ScanFilter> where = {};
  std::optional<uint64_t> limit = {};
  std::shared_ptr<ScanReport> report = {};  // If set, the reader's calls add to it, without a lock.
  // Gives, in place of the rows, how they differ from those of this earlier snapshot. A last column `__op`
  // says "delete", "insert" or, for a table with a primary key, "update". The deletes come first.
  std::optional<int64_t> changes_since = {};
};

struct RewriteOptions {
  // For the rows that are being sorted. What does not fit goes to files in the lake's data folder, or in
  // the temporary folder if its data is on S3.
  size_t memory_bytes = size_t{1} << 30;
  int threads = 0;            // Zero: one for each core.
  std::stop_token stop = {};  // Ends the call with Cancelled. What it has committed by then stays.
  // For Compact: rewrites every file that has a deleted row. Once Expire has removed the snapshots before
  // this call, it also clears the catalog of what is left of those rows.
  bool purge = false;
};

struct RewriteResult {
  uint64_t rows_flushed = 0;
  uint64_t files_replaced = 0;
  uint64_t files_presorted = 0;  // Those of them that were merged without being sorted again.
  uint64_t files_written = 0;
  uint64_t bytes_written = 0;
  uint64_t bytes_spilled = 0;
};

struct SnapshotInfo {
  int64_t id = 0;
  absl::Time time = {};
  std::string changes = {};  // In DuckLake's words, such as inserted_into_table:1.
};

// What one snapshot has done to one table. Loads that share a snapshot have an entry for each user and
// source.
struct HistoryEntry {
  int64_t snapshot = 0;
  absl::Time time = {};
  std::string table = {};  // As it was named then.
  // For loads: "load", "upsert" or "replace". Otherwise "create", "alter", "rename", "drop", "delete",
  // "restore", "flush" or "compact". Rows that another program has written are an "insert" or an "update".
  std::string action = {};
  uint64_t loads = 0;
  uint64_t rows = 0;        // Those that the loads sent.
  std::string label = {};   // Of the first load.
  std::string source = {};  // As in LoadSpec.
  // The client's user, if it has one, for a load that was prepared or came from another process. Otherwise
  // the system's user, or what another program has stored as the author.
  std::string user = {};
  std::string message = {};  // As LakeOptions::commit_message.
};

// Where one of the two times is left at its default, the lake's option expire_older_than or delete_older_than
// takes its place, if that is set.
struct ExpireOptions {
  // The lake stays readable as it was at any moment this long ago or later. By default that is for ever.
  absl::Duration retain = absl::InfiniteDuration();
  // How long a file stays after the last snapshot has stopped listing it. A reader that takes longer may
  // fail.
  absl::Duration keep_files = absl::Hours(1);
  // Set these to have even a default value hold against the lake's option.
  bool retain_is_chosen = false;
  bool keep_files_is_chosen = false;
};

struct ExpireResult {
  uint64_t snapshots = 0;
  uint64_t files_deleted = 0;
  uint64_t files_waiting = 0;  // For their grace to pass.
  bool held_back = false;  // Another program's open transaction has kept some of the work for the next call.
};

struct CheckOptions {
  bool quick = false;  // Read only the footers of files, and no keys.
};

struct ReindexOptions {
  // Of the rows of one key, keep the one with the largest sequence value, or else the one written last.
  bool keep_newest = false;
  // For sorting the keys. What does not fit goes to temporary files.
  size_t memory_bytes = size_t{256} << 20;
  std::stop_token stop = {};  // Ends the call with Cancelled.
};

struct ReindexResult {
  uint64_t keys = 0;
  uint64_t duplicate_keys = 0;             // Those that had more than one row.
  std::vector<std::string> examples = {};  // The first hundred of them, such as id=7.
  uint64_t rows_deleted = 0;
};

// The size of a table's data files.
struct TableStorage {
  std::string table = {};
  uint64_t live_bytes = 0;
  uint64_t history_bytes = 0;  // Of the files that only earlier snapshots read. Expiring those frees them.
};

struct UpkeepOptions {
  size_t memory_bytes = size_t{256} << 20;  // As RewriteOptions, for flushes and compactions together.
  // A table is flushed once it has this many inlined rows or 16 MiB of them, or has had some for this long.
  uint64_t flush_rows = 32768;
  absl::Duration flush_after = absl::Minutes(1);
  ExpireOptions expire = {};
  absl::Duration interval = absl::Seconds(1);  // Between looks at the lake.
  // What failed is tried again after a minute. May run on two threads at once.
  std::function<void(const absl::Status&)> on_error = {};
  // Gets every table that has files, after each round of expiry: at the start, and then at least once a
  // minute.
  std::function<void(const std::vector<TableStorage>&)> on_storage = {};
};

// Thread-safe, and any number of processes may use one lake at once. Calls block on the disk. One that names
// a table returns NotFound if there is none. Sinks and readers stay valid after the Lake is gone.
class Lake {
 public:
  // `location` is a SQLite catalog, the folder that holds one, or a postgresql:// URI as libpq reads it.
  // NotFound if it holds no lake and none may be created.
  static absl::StatusOr<std::shared_ptr<Lake>> Open(const std::string& location, LakeOptions options = {});

  Lake(const Lake&) = delete;
  Lake& operator=(const Lake&) = delete;

  // Fails unless this catalog owns the lake's files, and upgrades a lake of an earlier format. Every write
  // does that by itself; a server calls it to fail at its start.
  absl::Status BeginWriting();

  // Makes this catalog the owner of the lake's files, after a restore. Any other catalog that names them then
  // refuses to write. Takes two seconds, within which its running processes notice that.
  absl::Status Adopt();

  // Takes loads in kArrowFormat, for Server::Start. Also answers for labels, positions and prepared loads.
  std::shared_ptr<Sink> sink() const;

  // Creates the table, and its schema if need be. A field that is not nullable becomes NOT NULL.
  // One with the metadata "headrace:default" has that default, whose text is read as it would be in a file.
  // AlreadyExists if the name is taken.
  absl::Status CreateTable(const std::string& table, const arrow::Schema& columns,
                           const TableOptions& options = {}, const TableLayout& layout = {});

  // One transaction, which makes no snapshot if it changes only options for storage. Only `retype_columns`
  // rewrites files, within `options`. A change of columns is refused while the table has a prepared load.
  // Unless it only adds columns, it fails the loads that are running.
  absl::Status AlterTable(const std::string& table, const TableChange& change,
                          const RewriteOptions& options = {});

  // Forgets the table's labels and positions too. Earlier snapshots keep its rows. Refused while the table
  // has a prepared load.
  absl::Status DropTable(const std::string& table);

  // Deletes the rows that meet the SQL `condition`, in one snapshot, and returns their number. Files whose
  // statistics settle it are not read. Of `options`, it uses `threads` and `stop`.
  absl::StatusOr<uint64_t> Delete(const std::string& table, const std::string& condition,
                                  const RewriteOptions& options = {});
  // Makes a snapshot in which the table has the rows, columns, order and partitioning that it had at
  // `snapshot`, and returns its id. The labels, source parts and positions go back too, so that the loads
  // which it undoes can run again. Refused while the table has a prepared load.
  absl::StatusOr<int64_t> RestoreTable(const std::string& table, int64_t snapshot);

  // Sorted by name.
  absl::StatusOr<std::vector<std::string>> ListTables() const;

  absl::StatusOr<TableInfo> DescribeTable(const std::string& table) const;

  // For each label, a table of `schema` that has committed or prepared it, or an empty string. It fits
  // HttpOptions::find_labels.
  absl::StatusOr<std::vector<std::string>> TablesOfLabels(const std::string& schema,
                                                          const std::vector<std::string>& labels) const;

  // The table and the label of the load that was prepared with this LoadSpec::attempt, even if it has
  // committed since. Both are empty if there is none. It fits HttpOptions::find_attempt.
  absl::StatusOr<std::pair<std::string, std::string>> FindAttempt(uint64_t attempt) const;

  // Claims a name among all the processes that use the lake, until the result is dropped or this process dies
  // or freezes. Null if another has it. FindClaim gives the `note` of whichever does, or an empty string.
  // They fit HttpOptions::claim and find_claim.
  absl::StatusOr<std::shared_ptr<const void>> Claim(const std::string& name, const std::string& note);
  absl::StatusOr<std::string> FindClaim(const std::string& name) const;

  // Streams the rows of one snapshot; later commits do not show. They come in the order in which they were
  // loaded, or file by file if the table then had a sort order. One thread at a time may use the reader.
  // Unimplemented, naming the feature, if another program has stored the table in a way that we cannot read.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> Scan(const std::string& table,
                                                                 const ScanOptions& options = {}) const;

  // The number of rows that Scan would return.
  absl::StatusOr<uint64_t> Count(const std::string& table, const ScanOptions& options = {}) const;

  // Makes visible what has committed to a table with a primary key; to all of them if `table` is empty.
  // Loads do that in the background for as long as the Lake or a sink lives, and RunUpkeep does it for
  // processes that have died. Call it before an exit that should leave nothing waiting.
  absl::Status Publish(const std::string& table = "");

  PublishStats publish_stats() const;

  // Moves the table's inlined rows to files, in its sort order. Like Compact, it runs beside loads, and
  // changes no row and no row id of any snapshot.
  absl::StatusOr<RewriteResult> Flush(const std::string& table, const RewriteOptions& options = {});

  // Flushes, and then rewrites the files that are small, out of order, overlapping or much deleted from, so
  // that a second call finds nothing to do. Unimplemented if the sort order cannot be evaluated.
  absl::StatusOr<RewriteResult> Compact(const std::string& table, const RewriteOptions& options = {});

  // The newest `limit`, oldest first.
  absl::StatusOr<std::vector<SnapshotInfo>> ListSnapshots(uint64_t limit) const;

  // The newest `limit` entries, oldest first, of the snapshots that have not expired. With `table`, only
  // those of the tables that have or once had this name.
  absl::StatusOr<std::vector<HistoryEntry>> History(uint64_t limit, const std::string& table = "") const;

  // Removes old snapshots, and deletes the files that no snapshot has listed for a while. Labels stay.
  absl::StatusOr<ExpireResult> Expire(const ExpireOptions& options);

  // Compares the catalog with every file that it lists, verifies each page, and looks for keys with two rows.
  // Returns a line for each fault.
  absl::StatusOr<std::vector<std::string>> Check(const CheckOptions& options = {}) const;

  // Lets a table with a primary key take loads again after another program has inserted or updated rows. If a
  // key has two rows it only reports that, and the table stays as it is, unless `keep_newest` is set.
  absl::StatusOr<ReindexResult> Reindex(const std::string& table, const ReindexOptions& options = {});

  // Flushes, compacts and expires as the need arises, on this thread and one more, until `stop` is requested.
  // A host that takes small loads should run it, or else call those three itself.
  void RunUpkeep(const UpkeepOptions& options, std::stop_token stop);

  // Calls `job`, keeps the lake up meanwhile, and returns the job's result. Use this for a job that may be
  // short, since stopping RunUpkeep abandons its work. Upkeep starts once the job has run for ten seconds.
  // After a job that succeeds, the upkeep that is due runs to its end, unless `stop` is requested.
  absl::Status RunWithUpkeep(const UpkeepOptions& options, const std::stop_token& stop,
                             const std::function<absl::Status()>& job);

  // The statement with which DuckDB opens this lake.
  std::string AttachStatement() const;

 private:
  explicit Lake(std::shared_ptr<lake::OpenLake> store);
  std::shared_ptr<lake::OpenLake> store_;
};

}  // namespace headrace
