#include "sources/replication/copier.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "sources/replication/big_endian.h"
#include "sources/replication/row_sender.h"

namespace headrace::replication {
namespace {

// A piece waits in the server's memory until those before it have come, so it must not be large.
constexpr int64_t kPagesInAPiece = 1024;
// A piece of a partitioned table has the same pages of every partition. With fewer, planning would dominate.
constexpr int64_t kLeastPagesOfAPartition = 16;
constexpr size_t kKeysInAPiece = 200;

// The signature, no flags and no extension. It comes with the first row.
constexpr std::string_view kCopyHeader("PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19);

// Without ONLY, a table would have the rows of those that inherit from it, which replicate by themselves.
std::string Scanned(const SourceTable& table) {
  return (table.is_partitioned ? "" : "ONLY ") + table.SqlName();
}

std::string Selected(const SourceColumn& column) {
  std::string name = SqlIdentifier(column.name);
  if (column.type.copy == ColumnType::Copy::kBinary) return name;
  if (column.type.copy == ColumnType::Copy::kCast) return name + "::text";
  // IS NULL would also be true of a composite whose fields are all NULL.
  return absl::StrCat("CASE WHEN num_nulls(", name, ") = 0 THEN format('%s', ", name, ") END");
}

std::string CopySql(const SourceTable& table, const std::string& condition) {
  const auto select = [](std::string* out, const SourceColumn& column) { *out += Selected(column); };
  return absl::StrCat("COPY (SELECT ", absl::StrJoin(table.columns, ", ", select), " FROM ", Scanned(table),
                      " WHERE (", condition, ") AND (", table.row_filter.empty() ? "true" : table.row_filter,
                      ")) TO STDOUT (FORMAT binary)");
}

std::vector<std::string> PiecesOfKeys(const TablePlan& plan) {
  const auto name = [&](std::string* out, int column) {
    *out += SqlIdentifier(plan.table.columns[column].name);
  };
  const auto literal = [](std::string* out, const std::string& value) { *out += SqlLiteral(value); };
  std::vector<std::string> pieces;
  size_t count = 0;
  for (const std::vector<std::string>& key : plan.moved_keys) {
    if (count++ % kKeysInAPiece == 0) pieces.emplace_back("false");
    absl::StrAppend(&pieces.back(), " OR (", absl::StrJoin(plan.table.key, ", ", name), ") = (",
                    absl::StrJoin(key, ", ", literal), ")");
  }
  return pieces;
}

// Each message of a binary COPY is one row, or its end. Returns the number of rows.
absl::StatusOr<uint64_t> CopyPiece(Connection& db, const std::string& sql, const std::stop_token& stop,
                                   RowSender& sender) {
  bool is_first = true;
  uint64_t rows = 0;
  const auto add = [&](std::string_view message) -> absl::Status {
    FieldReader fields(message);
    if (std::exchange(is_first, false) && fields.Bytes(kCopyHeader.size()) != kCopyHeader) fields.Fail();
    const auto count = fields.Number<int16_t>();
    if (count == -1) return absl::OkStatus();
    if (std::cmp_not_equal(count, sender.width())) return MalformedMessage("d");
    for (int i = 0; i < count; ++i) {
      const auto size = fields.Number<int32_t>();
      if (size < 0) {
        sender.column(i).AddNull();
      } else {
        sender.column(i).Add(fields.Bytes(size));
      }
    }
    ++rows;
    return fields.is_done() ? sender.EndRow(message.size()) : MalformedMessage("d");
  };
  HEADRACE_RETURN_IF_ERROR(db.StartStream(sql));
  while (!stop.stop_requested()) {
    HEADRACE_ASSIGN_OR_RETURN(const bool goes_on, db.ReadMessages(add));
    if (!goes_on) {
      HEADRACE_RETURN_IF_ERROR(sender.Flush());
      return rows;
    }
    db.WaitForInput(absl::Milliseconds(100));
  }
  return ReplicationStopped();
}

}  // namespace

absl::Status Copier::BeginOn(size_t readers) {
  for (; readers_begun_ < readers; ++readers_begun_) {
    if (readers_.size() == readers_begun_) {
      HEADRACE_ASSIGN_OR_RETURN(Connection db, Connection::Open(source_));
      readers_.push_back(std::move(db));
    }
    HEADRACE_RETURN_IF_ERROR(snapshot_.Import(readers_[readers_begun_]));
  }
  return absl::OkStatus();
}

absl::StatusOr<Connection*> Copier::Begin() {
  HEADRACE_RETURN_IF_ERROR(BeginOn(1));
  return readers_.data();
}

absl::Status Copier::Lock(const SourceTable& table) {
  HEADRACE_ASSIGN_OR_RETURN(Connection* const db, Begin());
  // pg_class is as of the snapshot, but pg_relation_filenode and to_regclass tell what is true now.
  const std::string is_unchanged = absl::StrCat(
      "SELECT to_regclass(", SqlLiteral(table.SqlName()), ")::oid = ", table.oid,
      " AND NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY ('{", absl::StrJoin(table.stored_in, ","),
      "}') AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid))");
  // Ask before the lock too, since that would fail for a table which has been dropped.
  for (const std::string& sql :
       {is_unchanged, "LOCK " + Scanned(table) + " IN ACCESS SHARE MODE; " + is_unchanged}) {
    HEADRACE_ASSIGN_OR_RETURN(const Row row, db->QueryRow(sql));
    if (!row[0].is_true())
      return ConflictError("table " + Quoted(table.lake_name) + " changed as its copy began");
  }
  return absl::OkStatus();
}

absl::Status Copier::Unlock() {
  for (size_t i = 0; i < readers_begun_; ++i) HEADRACE_RETURN_IF_ERROR(readers_[i].Run("ROLLBACK"));
  readers_begun_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Copier::PiecesOfTable(const SourceTable& table) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Row row,
      readers_[0].QueryRow(
          absl::StrCat("SELECT max(pg_relation_size(id)) / current_setting('block_size')::int FROM unnest('{",
                       absl::StrJoin(table.stored_in, ","), "}'::oid[]) AS id")));
  const int64_t step =
      std::max(kPagesInAPiece / std::max<int64_t>(std::ssize(table.stored_in), 1), kLeastPagesOfAPartition);
  const int64_t pages = row[0].number();
  if (pages <= step) return std::vector<std::string>{"true"};
  // Later pages were added after the snapshot, and so have none of its rows.
  std::vector<std::string> pieces;
  for (int64_t page = 0; page < pages; page += step)
    pieces.push_back(
        absl::StrCat("ctid >= '(", page, ",0)' AND ctid < '(", std::min(page + step, pages), ",0)'"));
  return pieces;
}

absl::Status Copier::Send(const TablePlan& plan, Stream& stream, uint32_t place, uint64_t& next_batch) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> pieces,
                            plan.copies() ? PiecesOfTable(plan.table) : PiecesOfKeys(plan));
  const int threads = static_cast<int>(std::min<size_t>(threads_, pieces.size()));
  HEADRACE_RETURN_IF_ERROR(BeginOn(threads));
  // A table that has grown since it was analyzed could otherwise be scanned whole for each piece.
  for (int i = 0; i < threads; ++i)
    HEADRACE_RETURN_IF_ERROR(
        readers_[i].Run(absl::StrCat("SET LOCAL enable_seqscan = ", pieces.size() == 1 ? "on" : "off")));

  Mutex mutex;  // Guards the next two. Batches begin in order under it, so each is also the watermark.
  size_t taken = 0;
  absl::Status first_error;
  std::atomic<size_t> finished = 0;
  const auto read_pieces = [&](Connection& db) -> absl::Status {
    const std::unique_ptr<Producer> producer = stream.NewProducer();
    RowSender sender(plan, RowSender::Origin::kCopy, *producer, place);
    while (true) {
      MutexLock lock(mutex);
      if (taken == pieces.size() || !first_error.ok()) return absl::OkStatus();
      const size_t piece = taken++;
      HEADRACE_RETURN_IF_ERROR(producer->BeginBatch(next_batch + piece, next_batch + piece));
      lock.Unlock();

      const absl::StatusOr<uint64_t> rows =
          CopyPiece(db, CopySql(plan.table, pieces[piece]), source_.stop, sender);
      if (!rows.ok()) {
        // Note it before the producer goes, which fails the stream and so the other threads too.
        lock.Lock();
        first_error.Update(rows.status());
        stream.Abort(first_error);
        return absl::OkStatus();
      }
      HEADRACE_RETURN_IF_ERROR(producer->EndBatch());
      monitor_.Update([&](ReplicationProgress& progress) {
        progress.rows_copied += *rows;
        progress.copied_share = static_cast<double>(++finished) / static_cast<double>(pieces.size());
      });
    }
  };
  const absl::Status status =
      RunOnThreads("hr-copy", threads, [&](int thread) { return read_pieces(readers_[thread]); });
  next_batch += pieces.size();
  first_error.Update(status);
  // A reader that has failed may be in the middle of a COPY.
  if (!first_error.ok()) {
    readers_.clear();
    readers_begun_ = 0;
  }
  return first_error;
}

}  // namespace headrace::replication
