// Works on table t of a lake, on one thread, so that test_faults.py can break it at each step.
//
// The arguments are the lake and then commands, each of which opens the lake anew:
//   load,LABEL,FIRST_ID     3,000 rows
//   prepare,LABEL,FIRST_ID
//   commit,LABEL...
#include <cstdio>
#include <numeric>

#include <absl/strings/str_split.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "headrace/columnar.h"
#include "headrace/lake.h"

namespace headrace {
namespace {

absl::Status Run(const std::string& folder, const std::vector<std::string>& words) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, Lake::Open(folder, {.create_if_missing = true}));
  const std::shared_ptr<Sink> sink = lake->sink();
  if (words[0] == "commit") return sink->CommitPrepared("t", {words.begin() + 1, words.end()}).status();

  constexpr int64_t kRows = 3000;
  std::vector<int64_t> ids(kRows);
  std::iota(ids.begin(), ids.end(), std::stoll(words.at(2)));
  const auto rows =
      arrow::RecordBatch::Make(arrow::schema({{"id", arrow::int64()}}), kRows,
                               {std::make_shared<arrow::Int64Array>(kRows, arrow::Buffer::Wrap(ids))});
  InsertContext context = {.spec = {.table = "t", .label = words[1]}};
  HEADRACE_RETURN_IF_ERROR(SetSchema(context.spec, *rows->schema()));
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<Chunk> chunks, EncodeChunks(*rows, size_t{1} << 20));
  std::string bytes;
  for (const std::string_view range : chunks.at(0).ranges) bytes += range;
  Batch batch = {.rows = kRows, .chunks = {Chunk::FromString(kRows, bytes)}};

  HEADRACE_ASSIGN_OR_RETURN(const auto insert, sink->Begin(context, nullptr));
  HEADRACE_ASSIGN_OR_RETURN(auto writer, insert->NewWriter());
  HEADRACE_RETURN_IF_ERROR(writer->Write(batch, nullptr));
  HEADRACE_RETURN_IF_ERROR(writer->Close());
  writer.reset();
  PendingLoad load = {.receipt = {.label = words[1], .rows = kRows}};
  absl::Status status = words[0] == "prepare" ? insert->Prepare(load, absl::InfiniteFuture(), nullptr)
                                              : insert->Commit({&load, 1}, nullptr);
  if (!status.ok()) insert->Abort(status);
  return status;
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) {
  absl::Status status;
  for (int i = 2; i < argc && status.ok(); ++i) status = headrace::Run(argv[1], absl::StrSplit(argv[i], ','));
  if (status.ok()) return 0;
  std::fprintf(stderr, "%s\n", headrace::MessageOf(status).c_str());
  return headrace::IsUnknownOutcome(status) ? 3 : 1;
}
