#include "adbc/connection.h"

#include <cerrno>

#include <arrow/array/array_base.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "types/value_text.h"

namespace headrace::adbc {
namespace {

// A stream that only lends its arrays, and must outlive the driver's use of them. DuckDB may release an array
// before it has read every column, and takes an error from a stream for its end, so all are exported first.
class LentBatches {
 public:
  LentBatches() = default;
  ~LentBatches() {
    for (ArrowArray& array : arrays_) {
      if (array.release != nullptr) array.release(&array);
    }
  }
  LentBatches(const LentBatches&) = delete;
  LentBatches& operator=(const LentBatches&) = delete;

  absl::StatusOr<ArrowArrayStream> Lend(const arrow::RecordBatchVector& batches) {
    schema_ = batches.front()->schema();
    arrays_.resize(batches.size());
    for (size_t i = 0; i < batches.size(); ++i) {
      HEADRACE_RETURN_IF_ERROR(FromArrow(arrow::ExportRecordBatch(*batches[i], &arrays_[i])));
    }
    return ArrowArrayStream{.get_schema = GetSchema,
                            .get_next = GetNext,
                            .get_last_error = [](ArrowArrayStream*) { return "cannot export the schema"; },
                            .release = [](ArrowArrayStream* stream) { stream->release = nullptr; },
                            .private_data = this};
  }

  bool all_taken() const { return taken_ == arrays_.size(); }

 private:
  static int GetSchema(ArrowArrayStream* stream, ArrowSchema* out) {
    return arrow::ExportSchema(*static_cast<LentBatches*>(stream->private_data)->schema_, out).ok() ? 0
                                                                                                    : EINVAL;
  }

  static int GetNext(ArrowArrayStream* stream, ArrowArray* out) {
    auto& self = *static_cast<LentBatches*>(stream->private_data);
    *out = {};
    if (self.all_taken()) return 0;
    *out = self.arrays_[self.taken_++];
    out->release = [](ArrowArray* array) { array->release = nullptr; };
    return 0;
  }

  std::shared_ptr<arrow::Schema> schema_;
  std::vector<ArrowArray> arrays_;
  size_t taken_ = 0;
};

// An error while a result is read is never the fault of a load's data.
template <typename T>
absl::StatusOr<T> FromResult(arrow::Result<T> result) {
  if (!result.ok()) return absl::UnavailableError("reading from the database: " + result.status().message());
  return result.MoveValueUnsafe();
}

}  // namespace

template <typename Function, typename... Arguments>
absl::Status Connection::Call(Function function, Arguments... arguments) const {
  DriverError error;
  const AdbcStatusCode code = function(arguments..., error.get());
  if (code == ADBC_STATUS_OK) return absl::OkStatus();
  const std::string message = error.Message(code);
  return {classify_ != nullptr ? classify_(error.sqlstate(), message) : absl::StatusCode::kInternal, message};
}

class Connection::Statement {
 public:
  explicit Statement(Connection& owner) : owner_(owner) {}
  ~Statement() {
    if (statement_.private_data != nullptr) owner_.Call(AdbcStatementRelease, &statement_).IgnoreError();
  }
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;

  absl::Status Run(const std::string& sql, ArrowArrayStream* result = nullptr,
                   const StatementOptions& options = {}) {
    HEADRACE_RETURN_IF_ERROR(owner_.Call(AdbcStatementNew, &owner_.connection_, &statement_));
    HEADRACE_RETURN_IF_ERROR(Set(options));
    HEADRACE_RETURN_IF_ERROR(owner_.Call(AdbcStatementSetSqlQuery, &statement_, sql.c_str()));
    return owner_.Call(AdbcStatementExecuteQuery, &statement_, result, nullptr);
  }

  // The reader must not outlive this.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> Read(const std::string& sql,
                                                                 const StatementOptions& options = {}) {
    ArrowArrayStream result{};
    HEADRACE_RETURN_IF_ERROR(Run(sql, &result, options));
    return FromResult(arrow::ImportRecordBatchReader(&result));
  }

  absl::Status Ingest(const StatementOptions& options, ArrowArrayStream stream) {
    HEADRACE_RETURN_IF_ERROR(owner_.Call(AdbcStatementNew, &owner_.connection_, &statement_));
    HEADRACE_RETURN_IF_ERROR(owner_.Call(AdbcStatementSetOption, &statement_, ADBC_INGEST_OPTION_MODE,
                                         ADBC_INGEST_OPTION_MODE_APPEND));
    HEADRACE_RETURN_IF_ERROR(Set(options));
    HEADRACE_RETURN_IF_ERROR(owner_.Call(AdbcStatementBindStream, &statement_, &stream));
    return owner_.Call(AdbcStatementExecuteQuery, &statement_, nullptr, nullptr);
  }

 private:
  absl::Status Set(const StatementOptions& options) {
    for (const auto& [name, value] : options) {
      HEADRACE_RETURN_IF_ERROR(owner_.Call(AdbcStatementSetOption, &statement_, name, value.c_str()));
    }
    return absl::OkStatus();
  }

  Connection& owner_;
  AdbcStatement statement_{};
};

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(AdbcDatabase& database, Classifier classify) {
  std::unique_ptr<Connection> connection(new Connection(classify));
  DriverError error;
  AdbcStatusCode code = AdbcConnectionNew(&connection->connection_, error.get());
  if (code == ADBC_STATUS_OK) code = AdbcConnectionInit(&connection->connection_, &database, error.get());
  if (code != ADBC_STATUS_OK) return absl::UnavailableError(error.Message(code));
  return connection;
}

Connection::~Connection() {
  if (connection_.private_data != nullptr) Call(AdbcConnectionRelease, &connection_).IgnoreError();
}

absl::StatusOr<std::string> Connection::Vendor() {
  const uint32_t code = ADBC_INFO_VENDOR_NAME;
  ArrowArrayStream result{};
  HEADRACE_RETURN_IF_ERROR(Call(AdbcConnectionGetInfo, &connection_, &code, size_t{1}, &result));
  HEADRACE_ASSIGN_OR_RETURN(const auto reader, FromResult(arrow::ImportRecordBatchReader(&result)));
  HEADRACE_ASSIGN_OR_RETURN(const auto batch, FromResult(reader->Next()));
  if (batch == nullptr || batch->num_rows() == 0 || batch->num_columns() < 2) return "";
  HEADRACE_ASSIGN_OR_RETURN(const auto value, FromResult(batch->column(1)->GetScalar(0)));
  if (!arrow::is_union(value->type->id())) return "";
  return static_cast<const arrow::UnionScalar&>(*value).child_value()->ToString();
}

void Connection::Cancel() { Call(AdbcConnectionCancel, &connection_).IgnoreError(); }

absl::Status Connection::Run(const std::string& sql) { return Statement(*this).Run(sql); }

absl::StatusOr<Rows> Connection::Query(const std::string& sql) {
  Statement statement(*this);
  HEADRACE_ASSIGN_OR_RETURN(const auto reader, statement.Read(sql));
  Rows rows;
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(const auto batch, FromResult(reader->Next()));
    if (batch == nullptr) return rows;
    for (int64_t i = 0; i < batch->num_rows(); ++i) {
      Row& row = rows.emplace_back(batch->num_columns());
      for (int column = 0; column < batch->num_columns(); ++column) {
        const arrow::Array& values = *batch->columns()[column];
        if (values.IsValid(i)) AppendText(values, i, row[column].emplace());
      }
    }
  }
}

absl::StatusOr<std::shared_ptr<arrow::Schema>> Connection::SchemaOf(const std::string& sql) {
  Statement statement(*this);
  HEADRACE_ASSIGN_OR_RETURN(const auto reader, statement.Read(sql));
  return reader->schema();
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> Connection::Read(const std::string& sql,
                                                                           const StatementOptions& options) {
  struct Result {
    explicit Result(Connection& owner) : statement(owner) {}
    Statement statement;
    std::shared_ptr<arrow::RecordBatchReader> reader;
  };
  const auto result = std::make_shared<Result>(*this);
  HEADRACE_ASSIGN_OR_RETURN(result->reader, result->statement.Read(sql, options));
  return std::shared_ptr<arrow::RecordBatchReader>(result, result->reader.get());
}

absl::Status Connection::Ingest(const StatementOptions& options, const arrow::RecordBatchVector& batches) {
  LentBatches lent;
  HEADRACE_ASSIGN_OR_RETURN(const ArrowArrayStream stream, lent.Lend(batches));
  HEADRACE_RETURN_IF_ERROR(Statement(*this).Ingest(options, stream));
  return lent.all_taken() ? absl::OkStatus() : absl::InternalError("the driver did not take every row");
}

}  // namespace headrace::adbc
