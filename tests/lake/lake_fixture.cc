#include "lake/lake_fixture.h"

#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include <absl/synchronization/notification.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/filesystem/filesystem.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>

#include "base/random.h"
#include "columnar/arrow_status.h"
#include "headrace/columnar.h"
#include "io/s3.h"
#include "lake/schema/parse_columns.h"
#include "postgres/address.h"
#include "types/value_text.h"

namespace headrace::test {
namespace {

std::string Setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value == nullptr ? "" : value;
}

absl::Status WriteWhenPossible(Writer& writer, Batch batch) {
  while (true) {
    const auto woken = std::make_shared<absl::Notification>();
    const absl::Status status = writer.Write(batch, [woken] { woken->Notify(); });
    if (!IsBlocked(status)) return status;
    woken->WaitForNotification();
  }
}

}  // namespace

RecordBatchPtr RowsOf(const arrow::FieldVector& fields, const std::string& json) {
  return arrow::RecordBatch::FromStructArray(
             arrow::json::ArrayFromJSONString(arrow::struct_(fields), json).ValueOrDie())
      .ValueOrDie();
}

RecordBatchPtr Numbered(int64_t first, int64_t count, int width) {
  std::mt19937_64 random(first);
  arrow::Int64Builder ids;
  arrow::StringBuilder texts;
  std::string text(width + 8, ' ');
  for (int64_t id = first; id < first + count; ++id) {
    for (int at = 0; at < width; at += 8) {
      const uint64_t letters = (random() & 0x3f3f3f3f3f3f3f3f) | 0x4040404040404040;
      std::memcpy(text.data() + at, &letters, 8);
    }
    EXPECT_TRUE(ids.Append(id).ok() && texts.Append(text.data(), width).ok());
  }
  return arrow::RecordBatch::Make(arrow::schema({{"id", arrow::int64()}, {"text", arrow::utf8()}}), count,
                                  {*ids.Finish(), *texts.Finish()});
}

Batch BatchOf(const arrow::RecordBatch& rows, uint64_t ordinal, uint64_t first_row) {
  Batch batch = {.ordinal = ordinal, .first_row = first_row, .rows = static_cast<uint64_t>(rows.num_rows())};
  const std::vector<Chunk> chunks = EncodeChunks(rows, size_t{16} << 20).value();
  for (const Chunk& chunk : chunks) {
    std::string bytes;
    for (const std::string_view range : chunk.ranges) bytes += range;
    batch.bytes += bytes.size();
    batch.chunks.push_back(Chunk::FromString(chunk.rows, std::move(bytes)));
  }
  return batch;
}

absl::StatusOr<HandLoad> HandLoad::Begin(Sink& sink, const arrow::Schema& schema, InsertContext context) {
  if (context.spec.table.empty()) context.spec.table = "t";
  if (context.spec.label.empty()) context.spec.label = RandomId();
  HEADRACE_RETURN_IF_ERROR(SetSchema(context.spec, schema));
  HandLoad load = {.spec = context.spec};
  HEADRACE_ASSIGN_OR_RETURN(load.insert, sink.Begin(context, nullptr));
  return load;
}

absl::Status HandLoad::Write(const arrow::RecordBatch& next, uint32_t table) {
  if (writers.empty()) writers.push_back(insert->NewWriter().value());
  auto& [ordinal, first_row] = written[table];
  Batch batch = BatchOf(next, ordinal++, std::exchange(first_row, first_row + next.num_rows()));
  ++batches;
  rows += next.num_rows();
  batch.table = table;
  for (Chunk& chunk : batch.chunks) chunk.table = table;
  return WriteWhenPossible(*writers[0], std::move(batch));
}

absl::Status HandLoad::WriteInParallel(std::vector<Batch> all, int threads) {
  for (const Batch& batch : all) rows += batch.rows;
  std::atomic<size_t> next = 0;
  std::vector<absl::Status> results(threads);
  std::vector<std::jthread> tasks;
  tasks.reserve(threads);
  for (absl::Status& result : results) {
    tasks.emplace_back([&, writer = writers.emplace_back(insert->NewWriter().value()).get()] {
      for (size_t i = next++; i < all.size() && result.ok(); i = next++)
        result = WriteWhenPossible(*writer, std::move(all[i]));
    });
  }
  tasks.clear();
  for (const absl::Status& result : results) HEADRACE_RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

absl::StatusOr<Receipt> HandLoad::End(std::optional<absl::Time> expires) {
  absl::Status status;
  for (const auto& writer : writers) status.Update(writer->Close());
  writers.clear();
  PendingLoad load = {.receipt = {.label = spec.label, .rows = rows, .attempt = spec.attempt},
                      .fingerprint = spec.fingerprint,
                      .position = spec.position,
                      .keep_label = spec.keep_label};
  if (status.ok())
    status = expires ? insert->Prepare(load, *expires, nullptr) : insert->Commit({&load, 1}, nullptr);
  if (status.ok()) return load.receipt;
  insert->Abort(status);
  return status;
}

void LakeTest::SetUp() {
  folder = std::filesystem::canonical(testing::TempDir()) / ("headrace-lake-" + RandomId());
  ChooseNewLake();
  ASSERT_OK_AND_ASSIGN(lake, Reopen({.create_if_missing = true}));
  sink = lake->sink();
  // Most tests are about files, and should not need many rows for that.
  Sql("INSERT INTO ducklake_metadata VALUES ('data_inlining_row_limit', '0', NULL, NULL)");
}

void LakeTest::AllowInlining() { Sql("DELETE FROM ducklake_metadata WHERE key = 'data_inlining_row_limit'"); }

void LakeTest::TearDown() {
  sink.reset();
  lake.reset();
  std::filesystem::remove_all(folder);
}

bool LakeTest::OnPostgres() { return !Setting("HEADRACE_TEST_POSTGRES").empty(); }
bool LakeTest::OnS3() { return !Setting("HEADRACE_TEST_S3").empty(); }

void LakeTest::ChooseNewLake() {
  const std::string name = "lake_" + RandomId();
  if (!location.empty()) folder /= name;
  location =
      OnPostgres() ? Setting("HEADRACE_TEST_POSTGRES") + "?options=-csearch_path%3D" + name : folder.string();
  data_path = OnS3() ? Setting("HEADRACE_TEST_S3") + "/" + name + "/" : (folder / "data/").string();
  if (OnPostgres()) Sql("CREATE SCHEMA " + name);
}

absl::StatusOr<std::shared_ptr<Lake>> LakeTest::Reopen(LakeOptions options) const {
  options.data_path = data_path;
  return Lake::Open(location, options);
}

std::unique_ptr<lake::Connection> LakeTest::Connect() const {
  return (OnPostgres() ? lake::ConnectToPostgres(PostgresAddress::Parse(location, "the lake").value(),
                                                 {absl::Minutes(1), absl::Minutes(1)})
                       : lake::ConnectToSqlite(folder / "catalog.sqlite", false, absl::Minutes(1)))
      .value();
}

absl::Status LakeTest::Create(const std::string& columns, const TableOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const auto schema, ParseColumns(columns));
  return lake->CreateTable("t", *schema, options);
}

absl::StatusOr<HandLoad> LakeTest::Start(const RecordBatchPtr& rows, const LoadSpec& spec) {
  HEADRACE_ASSIGN_OR_RETURN(HandLoad load, HandLoad::Begin(*sink, *rows->schema(), {.spec = spec}));
  if (rows->num_rows() > 0) HEADRACE_RETURN_IF_ERROR(load.Write(*rows));
  return load;
}

absl::StatusOr<Receipt> LakeTest::Load(const RecordBatchPtr& rows, const LoadSpec& spec) {
  HEADRACE_ASSIGN_OR_RETURN(HandLoad load, Start(rows, spec));
  return load.Commit();
}

absl::StatusOr<Receipt> LakeTest::Prepare(const RecordBatchPtr& rows, const LoadSpec& spec,
                                          absl::Time expires) {
  HEADRACE_ASSIGN_OR_RETURN(HandLoad load, Start(rows, spec));
  return load.Prepare(expires);
}

std::string LakeTest::Text(const std::string& table, const ScanOptions& options) {
  const auto reader = lake->Scan(table, options);
  const auto batches = reader.ok() ? FromArrow((*reader)->ToRecordBatches()) : reader.status();
  if (!batches.ok()) return MessageOf(batches.status());
  std::string text;
  for (const RecordBatchPtr& batch : *batches) {
    EXPECT_OK(FromArrow(batch->ValidateFull()));
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      for (const auto& column : batch->columns()) {
        if (column->IsValid(row)) AppendText(*column, row, text);
        text += column->IsValid(row) ? "|" : "NULL|";
      }
      text.back() = ';';
    }
  }
  return text.substr(0, text.size() - 1);
}

std::vector<int64_t> LakeTest::Ids(const std::string& table) {
  std::vector<int64_t> ids;
  const auto reader = lake->Scan(table).value();
  while (const RecordBatchPtr batch = FromArrow(reader->Next()).value()) {
    const int64_t* values = batch->column_data(0)->GetValues<int64_t>(1);
    ids.insert(ids.end(), values, values + batch->num_rows());
  }
  return ids;
}

std::string LakeTest::Sql(const std::string& statement) {
  const lake::Rows rows = Connect()->Query(statement, {}).value();
  std::string text;
  for (const lake::Row& row : rows) {
    for (const lake::Value& value : row) text += value.optional_text().value_or("NULL") + "|";
    text.back() = ';';
  }
  return text.substr(0, text.size() - 1);
}

std::vector<std::filesystem::path> LakeTest::Files(const std::string& suffix) {
  std::vector<std::filesystem::path> files;
  const auto add = [&](const std::filesystem::path& path) {
    if (path.string().ends_with(suffix) && path.parent_path().filename() != ".owner") files.push_back(path);
  };
  if (OnS3()) {
    arrow::fs::FileSelector all;
    all.base_dir = S3Key(data_path);
    all.recursive = all.allow_not_found = true;
    const arrow::fs::FileInfoVector infos = ConnectToS3("").value()->GetFileInfo(all).ValueOrDie();
    for (const arrow::fs::FileInfo& info : infos) {
      if (info.IsFile()) add("s3://" + info.path());
    }
    return files;
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder / "data")) {
    if (entry.is_regular_file()) add(entry.path());
  }
  return files;
}

std::vector<int64_t> Counting(int64_t first, int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

}  // namespace headrace::test
