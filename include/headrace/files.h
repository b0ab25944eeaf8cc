// Loads CSV, JSON, Parquet and Arrow IPC files: read on many threads, delivered in source order.
// docs/files.md tells how each is read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "headrace/ingest.h"
#include "headrace/load.h"

namespace headrace {

// How far the present attempt has come. It goes back to zero when a load starts again.
struct FileProgress {
  uint64_t rows = 0;                         // Handed to the stream, and not yet durable.
  uint64_t bytes = 0;                        // Of the files as they are stored.
  std::optional<uint64_t> total_bytes = {};  // Unset if a source is a pipe.
};

// A row that cannot be loaded.
struct BadRow {
  std::string file = {};
  uint64_t line = 0;        // From 1. In Parquet and Arrow IPC, the row's number.
  std::string column = {};  // Empty if the row as a whole is to blame.
  std::string value = {};
  std::string cause = {};  // Only this and `file` are safe to print as they are.
  std::string text = {};   // All of the row as the file has it, in UTF-8. For Parquet and Arrow IPC, as JSON.
};

// What becomes of rows between their source and the table. docs/expressions.md has the SQL for it.
struct RowTransform {
  bool empty() const { return derive.empty() && where.empty() && exclude.empty(); }

  // Columns to compute, each as its name and its expression, in this order. One may use those before it, and
  // takes the place of a column with its name. A row for which one fails is a bad row.
  std::vector<std::pair<std::string, std::string>> derive = {};
  std::string where = {};  // Only rows that meet this condition are loaded. It sees derived columns.
  std::vector<std::string> exclude = {};  // Columns that are not loaded. Expressions can still use them.
};

struct FileOptions {
  // "csv", "json", "parquet" or "arrow". Empty: told from each file's content.
  std::string format = {};
  // Names for the files' columns, in the files' order. Empty: the names that the files give.
  std::vector<std::string> columns = {};
  // The `-o` options of docs/files.md, such as `delimiter` and `encoding`. Others are refused. Several values
  // of `null` are separated by line feeds.
  std::map<std::string, std::string> reader_options = {};
  // This many bad rows are left out, and counted in the receipt. One more fails the load.
  uint64_t max_bad_rows = 0;
  // Threads that read and parse, at most 1,024. Zero: one per core. Fewer run if `memory_bytes` is short.
  int threads = 0;
  // What the readers hold before the stream has it. One row of text, one page of each Parquet column and one
  // Arrow IPC record batch are held whole even if they are larger.
  size_t memory_bytes = size_t{256} << 20;
  // A load that has lost its server may start again until this long after it last sent a row. Zero: never.
  absl::Duration retry_for = absl::Minutes(10);
  // For s3:// paths, as LakeOptions::s3_endpoint.
  std::string s3_endpoint = {};
  // Aborts the load. If it was already committing, the outcome is unknown.
  std::stop_token stop = {};

  // These run on the calling thread or a reader's, never two at once, and should return quickly.
  // The last progress comes on the calling thread, and a stop requested by then prevents the commit.
  std::function<void(const FileProgress&)> on_progress = {};
  std::function<void(const absl::Status& cause)> on_restart = {};
  // In source order, and from the first again after a restart. An error fails the load.
  std::function<absl::Status(const BadRow&)> on_bad_row = {};
  // What the user should know of a load that goes on, such as the files of a folder that were passed over.
  std::function<void(const std::string&)> on_notice = {};

  // Without this, a load that would replace a table's rows by none is refused: it is often a failed export.
  bool allow_empty = false;
  // In place of paths: a command for bash, whose output is loaded. Nothing commits unless it exits with 0.
  std::string from_command = {};

  RowTransform transform = {};
  std::string filename_column = {};  // If it is set, a column of this name gets the path of each row's file.
  // Loads only the files that no load with this option has put into the table, and records them with their
  // rows. It is no error if there are none, but it is if a recorded file has changed. More than 50,000 new
  // files take several transactions.
  bool new_files_only = false;
  // With new_files_only, runs on the calling thread after each transaction. A restart goes back only to
  // there.
  std::function<void()> on_commit = {};
};

// Loads `paths`, in this order, as one transaction. A path is a file, a pipe, "-" for standard input, a
// folder, an archive or a pattern with * ? or []; the last three stand for their files.
// Files, folders and patterns may be s3://BUCKET/KEY. Files in gzip, zstd, LZ4, bzip2 or xz are decompressed.
//
// Sets the format and schema of `spec`, and keeps source order unless its order is kUnordered. A label that
// the caller chose is kept as long as the table. Unless `spec` has a fingerprint, the label is stored with a
// digest of the files and options, and a repeat reads them again to compare. Text is parsed into the column
// types that the sink describes, or, for a new table, into types that lose nothing. An error names the first
// bad row.
//
// Unless a source is a pipe, the load starts again under the same label when the server restarts, when the
// outcome is unknown and the sink stores labels, or when a late value needs a wider type or another spelling.
// Blocks until the load has ended and its threads are joined. Several threads may call it with one `ingest`,
// which is a Client or a Server.
absl::StatusOr<Receipt> LoadFiles(Ingest& ingest, const std::vector<std::string>& paths, LoadSpec spec,
                                  const FileOptions& options = {});

// Loads all of `rows` in order, as one transaction. They may be those of ReadQuery, in headrace/adbc.h. If
// the reader fails, nothing commits. A batch must not change until the call returns.
//
// Labels work as in LoadFiles, but the digest ignores the order of the rows, their batches and their
// encodings. Like a pipe, the reader is read once, so the load never starts again. Of `options`, it uses
// `transform`, `allow_empty`, `stop` and `on_progress`.
absl::StatusOr<Receipt> LoadArrow(Ingest& ingest, arrow::RecordBatchReader& rows, LoadSpec spec,
                                  const FileOptions& options = {});

}  // namespace headrace
