// ReadQuery: opens the database that a URI names, and streams the rows of a QueryPlan.
#include <filesystem>
#include <fstream>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "adbc/dialect.h"
#include "adbc/query_plan.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "columnar/plain_type.h"
#include "headrace/adbc.h"

namespace headrace {
namespace adbc {
namespace {

// "sqlite" or "duckdb", by the file's first bytes. Empty if it is neither.
std::string DriverOfFile(const std::filesystem::path& path) {
  std::string head(16, '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
  if (head.starts_with("SQLite format 3")) return "sqlite";
  return head.substr(8, 4) == "DUCK" ? "duckdb" : "";
}

// How to open `from` without creating or changing a file.
absl::StatusOr<AdbcOptions> LocateSource(std::string_view from) {
  if (from.starts_with("postgresql://") || from.starts_with("postgres://"))
    return AdbcOptions{.driver = "postgresql", .uri = std::string(from)};
  std::string driver;
  for (const std::string name : {"sqlite", "duckdb"}) {
    if (driver.empty() && absl::ConsumePrefix(&from, name + ":")) driver = name;
  }
  if (!driver.empty()) absl::ConsumePrefix(&from, "//");
  absl::Status unknown =
      RefusedError("--from takes a postgresql:// URI, sqlite:PATH, duckdb:PATH, or the path of either file");
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(from, error);
  if (!std::filesystem::is_regular_file(path, error)) {
    const bool may_hold_password = ContainsAny(from, {"://", "@", "="});
    return may_hold_password ? unknown : absl::NotFoundError("there is no database file " + Quoted(from));
  }
  if (driver.empty()) driver = DriverOfFile(path);
  if (driver.empty()) return unknown;
  if (driver == "duckdb")
    return AdbcOptions{.driver = driver, .uri = path, .database_options = {{"access_mode", "READ_ONLY"}}};
  const std::string escaped = absl::StrReplaceAll(path.string(), {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  return AdbcOptions{.driver = driver, .uri = absl::StrCat("file://", escaped, "?mode=ro")};
}

absl::StatusOr<std::string> AsSubquery(std::string_view query) {
  while (!query.empty() && (query.back() == ';' || absl::ascii_isspace(query.back()))) query.remove_suffix(1);
  if (query.empty() || absl::StrContains(query, '\0'))
    return RefusedError("the query is empty, or holds a NUL");
  return absl::StrCat("(", query, "\n)");  // The query may end in a comment.
}

absl::Status QueryFailed(std::string_view cause) {
  return absl::FailedPreconditionError(absl::StrCat("the query failed: ", cause));
}

class QueryReader final : public arrow::RecordBatchReader {
 public:
  absl::Status Start(const QueryOptions& options) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string subquery, AsSubquery(options.query));
    HEADRACE_ASSIGN_OR_RETURN(const AdbcOptions source, LocateSource(options.from));
    HEADRACE_ASSIGN_OR_RETURN(database_, Database::Open(source));
    auto db = Connection::Open(*database_->get());
    if (!db.ok()) return database_->CannotConnect(db.status().message());
    db_ = *std::move(db);
    stop_ = options.stop;
    cancel_.emplace(options.stop, [this] { db_->Cancel(); });
    absl::Status status = Execute(source, subquery);
    if (absl::IsInternal(status)) return QueryFailed(status.message());  // As every error of `db_` is.
    HEADRACE_RETURN_IF_ERROR(status);
    return ChooseTypes();
  }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    batch->reset();
    // Repeat an error, since the driver would next report the end, as if the rows were complete.
    if (error_.ok() && rows_ != nullptr) error_ = Next(*batch);
    if (error_.ok()) return arrow::Status::OK();
    const auto code =
        absl::IsInvalidArgument(error_) ? arrow::StatusCode::Invalid : arrow::StatusCode::IOError;
    return {code, MessageOf(error_)};
  }

 private:
  absl::StatusOr<QueryPlan> Plan(const AdbcOptions& source, const std::string& subquery) {
    if (source.driver == "duckdb") return PlanDuckDbQuery(*db_, subquery);
    if (source.driver == "sqlite") return PlanSqliteQuery(*db_, subquery);
    return PlanPostgresQuery(*db_, subquery, *database_, source.uri);
  }

  absl::Status Execute(const AdbcOptions& source, const std::string& subquery) {
    HEADRACE_ASSIGN_OR_RETURN(plan_, Plan(source, subquery));
    if (stop_.stop_requested()) return absl::CancelledError("the query was stopped");
    HEADRACE_ASSIGN_OR_RETURN(rows_, db_->Read(plan_.sql, plan_.options));
    return absl::OkStatus();
  }

  absl::Status ChooseTypes() {
    const std::shared_ptr<arrow::Schema> given = rows_->schema();
    if (given->num_fields() != std::ssize(plan_.columns)) return QueryFailed("its columns have changed");
    arrow::FieldVector fields;
    for (const QueryColumn& column : plan_.columns) {
      const absl::StatusOr<TypePtr> type =
          PlainType(column.type ? column.type : given->field(static_cast<int>(fields.size()))->type());
      HEADRACE_RETURN_IF_ERROR(Annotate(type.status(), "column " + Quoted(column.name)));
      fields.push_back(arrow::field(column.name, *type));
    }
    schema_ = arrow::schema(std::move(fields));
    HEADRACE_ASSIGN_OR_RETURN(conversion_, Conversion::Make(*given, *schema_, {}));
    return absl::OkStatus();
  }

  absl::Status Next(std::shared_ptr<arrow::RecordBatch>& batch) {
    std::shared_ptr<arrow::RecordBatch> given;
    if (const arrow::Status read = rows_->ReadNext(&given); !read.ok()) return Explain(read.message());
    if (given == nullptr) {
      rows_.reset();
      // Some drivers take an error for the end of the rows. It has then aborted the transaction.
      const absl::Status alive = db_->Run("SELECT 1");
      return alive.ok() ? alive : QueryFailed(alive.message());
    }
    const int64_t skipped = std::exchange(plan_.skipped_rows, 0);
    const int64_t count = given->num_rows() - skipped;
    arrow::ArrayVector columns;
    for (int column = 0; column < schema_->num_fields(); ++column) {
      absl::StatusOr<ArrayPtr> values = conversion_.Apply(*given, column, skipped, count, rows_read_);
      if (!values.ok())
        return RefusedError(MessageOf(values.status()) + "; cast it to another type in the query");
      columns.push_back(*std::move(values));
    }
    rows_read_ += count;
    batch = arrow::RecordBatch::Make(schema_, count, std::move(columns));
    return absl::OkStatus();
  }

  absl::Status Explain(const std::string& message) {
    rows_.reset();
    if (!plan_.probe.empty() && absl::StrContains(message, plan_.vague_error) && !stop_.stop_requested() &&
        db_->Run("ROLLBACK").ok() && db_->Run("BEGIN READ ONLY").ok()) {
      if (const absl::Status again = db_->Run(plan_.probe); !again.ok()) return QueryFailed(again.message());
    }
    return QueryFailed(PlainMessage(message, /*from_server=*/true));
  }

  // These are destroyed last to first, as the driver requires.
  std::unique_ptr<Database> database_;
  std::unique_ptr<Connection> db_;
  std::stop_token stop_;
  std::optional<std::stop_callback<std::function<void()>>> cancel_;
  std::shared_ptr<arrow::RecordBatchReader> rows_;  // Null after the end.

  QueryPlan plan_;
  std::shared_ptr<arrow::Schema> schema_;
  Conversion conversion_;
  uint64_t rows_read_ = 0;
  absl::Status error_;
};

}  // namespace

std::string ColumnAlias(size_t place) { return absl::StrCat("c", place); }

std::string SelectColumns(const std::vector<QueryColumn>& columns, const std::string& subquery) {
  std::string selected;
  std::string aliases;
  for (size_t i = 0; i < columns.size(); ++i) {
    const char* const comma = i == 0 ? "" : ", ";
    absl::StrAppend(&selected, comma, columns[i].expression, " AS ", SqlIdentifier(columns[i].name));
    absl::StrAppend(&aliases, comma, ColumnAlias(i));
  }
  return absl::StrCat("SELECT ", selected, " FROM ", subquery, " AS headrace_query(", aliases, ")");
}

}  // namespace adbc

absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> ReadQuery(const QueryOptions& options) {
  return CatchExceptions("the query", [&]() -> absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> {
    auto reader = std::make_shared<adbc::QueryReader>();
    HEADRACE_RETURN_IF_ERROR(reader->Start(options));
    return reader;
  });
}

}  // namespace headrace
