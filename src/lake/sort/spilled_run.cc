#include "lake/sort/spilled_run.h"

#include <fcntl.h>

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/io_util.h>

#include "base/status.h"
#include "base/temporary_file.h"
#include "base/text.h"

namespace headrace::lake {
namespace {

absl::Status SpillError(const std::string& folder, const arrow::Status& status) {
  const std::string message =
      absl::StrCat("cannot keep sorted rows in ", Printable(folder), ": ", Printable(status.ToString()));
  const int error = arrow::internal::ErrnoFromStatus(status);
  return error == ENOSPC || error == EDQUOT ? absl::ResourceExhaustedError(message)
                                            : absl::InternalError(message);
}

}  // namespace

absl::StatusOr<std::shared_ptr<SpilledRun>> SpilledRun::Create(const std::string& folder) {
  HEADRACE_ASSIGN_OR_RETURN(const int fd, OpenTemporaryFile(folder));
  const auto in = arrow::io::ReadableFile::Open(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  const auto out = arrow::io::FileOutputStream::Open(fd);
  if (!out.ok() || !in.ok()) return SpillError(folder, out.status() & in.status());
  auto run = std::make_shared<SpilledRun>();
  run->folder_ = folder;
  run->out_ = *out;
  run->in_ = *in;
  return run;
}

absl::Status SpilledRun::Append(const arrow::RecordBatch& rows) {
  schema_ = rows.schema();
  const auto bytes = arrow::ipc::SerializeRecordBatch(rows, arrow::ipc::IpcWriteOptions::Defaults());
  if (const arrow::Status status = bytes.ok() ? out_->Write(*bytes) : bytes.status(); !status.ok()) {
    return SpillError(folder_, status);
  }
  starts_.push_back(starts_.back() + (*bytes)->size());
  largest_batch_ = std::max(largest_batch_, (*bytes)->size());
  return absl::OkStatus();
}

absl::StatusOr<BatchPtr> SpilledRun::Next() {
  out_.reset();
  if (next_ + 1 == starts_.size()) return nullptr;
  return Read(next_++);
}

absl::StatusOr<BatchPtr> SpilledRun::Read(size_t number) const {
  const auto bytes = in_->ReadAt(starts_[number], starts_[number + 1] - starts_[number]);
  if (!bytes.ok()) return SpillError(folder_, bytes.status());
  arrow::io::BufferReader reader(*bytes);
  arrow::ipc::IpcReadOptions options;
  options.use_threads = false;
  const arrow::ipc::DictionaryMemo none;
  auto rows = arrow::ipc::ReadRecordBatch(schema_, &none, options, &reader);
  if (!rows.ok()) return SpillError(folder_, rows.status());
  return rows.MoveValueUnsafe();
}

}  // namespace headrace::lake
