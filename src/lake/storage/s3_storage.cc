// A lake's files on S3.
#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>
#include <arrow/filesystem/filesystem.h>
#include <arrow/io/memory.h>
#include <arrow/util/future.h>
#include <arrow/util/io_util.h>

#include "base/status.h"
#include "base/text.h"
#include "io/s3.h"
#include "lake/storage/storage.h"

namespace headrace::lake {
namespace {

constexpr int64_t kLargestCopy = int64_t{5} << 30;  // The most that S3 copies in one request.
// Arrow uploads parts of 10 MiB in the background, and sets no bound on how many may wait.
constexpr int64_t kUploadingBytes = int64_t{20} << 20;
constexpr int64_t kReadWholeBytes = int64_t{256} << 10;

absl::Status S3Error(std::string_view action, const std::string& path, const arrow::Status& status) {
  if (status.ok()) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("cannot ", action, " ", Printable(path), ": ", Printable(status.message())));
}

absl::Status RemovalError(const std::string& path, const arrow::Status& status) {
  return arrow::internal::ErrnoFromStatus(status) == ENOENT ? absl::OkStatus()
                                                            : S3Error("remove", path, status);
}

class Upload final : public NewFile {
 public:
  Upload(std::string path, std::shared_ptr<arrow::io::OutputStream> stream)
      : path_(std::move(path)), stream_(std::move(stream)) {}

  // Aborts an unfinished upload, which Arrow would otherwise complete with the bytes that it has.
  ~Upload() override {
    if (stream_->closed()) return;
    std::ignore = stream_->Flush();  // A part that arrives after the abort would stay.
    std::ignore = stream_->Abort();
  }

  absl::Status Append(std::string_view bytes) override {
    if (size_ + std::ssize(bytes) > kLargestCopy) {
      return absl::FailedPreconditionError(
          absl::StrCat("a file on S3 may have at most ", ByteSize(kLargestCopy), "; lower target_file_size"));
    }
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, kUploadingBytes - size_ % kUploadingBytes);
      HEADRACE_RETURN_IF_ERROR(S3Error("write", path_, stream_->Write(piece)));
      bytes.remove_prefix(piece.size());
      size_ += std::ssize(piece);
      if (size_ % kUploadingBytes == 0) HEADRACE_RETURN_IF_ERROR(S3Error("write", path_, stream_->Flush()));
    }
    return absl::OkStatus();
  }

  // Unlike Close, this leaves the stream open if the last part fails, so that it can still be aborted.
  absl::Status Finish() override { return S3Error("write", path_, stream_->CloseAsync().status()); }

  int64_t size() const override { return size_; }

 private:
  const std::string path_;
  const std::shared_ptr<arrow::io::OutputStream> stream_;
  int64_t size_ = 0;
};

class Buckets final : public FileStore {
 public:
  explicit Buckets(std::shared_ptr<arrow::fs::FileSystem> s3) : s3_(std::move(s3)) {}

  bool is_remote() const override { return true; }

  absl::StatusOr<std::unique_ptr<NewFile>> Create(const std::string& path) const override {
    const auto stream = s3_->OpenOutputStream(S3Key(path));
    HEADRACE_RETURN_IF_ERROR(S3Error("create", path, stream.status()));
    return std::make_unique<Upload>(path, *stream);
  }

  absl::StatusOr<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) const override {
    const auto file = OpenWholeIfSmall(path);
    if (!file.ok()) return absl::InternalError(Printable(file.status().message()));
    return *file;
  }

  absl::StatusOr<std::optional<int64_t>> Size(const std::string& path) const override {
    const auto info = s3_->GetFileInfo(S3Key(path));
    HEADRACE_RETURN_IF_ERROR(S3Error("find", path, info.status()));
    return info->IsFile() ? std::optional(info->size()) : std::nullopt;
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) const override {
    arrow::fs::FileSelector selector;
    selector.base_dir = S3Key(folder);
    selector.allow_not_found = true;
    const auto infos = s3_->GetFileInfo(selector);
    HEADRACE_RETURN_IF_ERROR(S3Error("list", folder, infos.status()));
    std::vector<std::string> names;
    for (const arrow::fs::FileInfo& info : *infos) names.push_back(info.base_name());
    return names;
  }

  absl::Status Copy(const std::string& from, const std::string& to) const override {
    return S3Error("copy", from + " to " + to, s3_->CopyFile(S3Key(from), S3Key(to)));
  }

  absl::Status RemoveFile(const std::string& path) const override {
    return RemovalError(path, s3_->DeleteFile(S3Key(path)));
  }

  absl::Status RemoveFolder(const std::string& folder) const override {
    return RemovalError(folder, s3_->DeleteDir(S3Key(folder)));
  }

  absl::Status MakeFolder(const std::string&) const override { return absl::OkStatus(); }
  absl::Status SyncFolder(const std::string&) const override { return absl::OkStatus(); }

 private:
  arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenWholeIfSmall(
      const std::string& path) const {
    ARROW_ASSIGN_OR_RAISE(auto file, OpenS3File(*s3_, path));
    ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
    if (size > kReadWholeBytes) return file;
    ARROW_ASSIGN_OR_RAISE(auto bytes, file->ReadAt(0, size));
    return std::make_shared<arrow::io::BufferReader>(std::move(bytes));
  }

  const std::shared_ptr<arrow::fs::FileSystem> s3_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const FileStore>> S3Storage(const std::string& endpoint) {
  HEADRACE_ASSIGN_OR_RETURN(auto s3, ConnectToS3(endpoint));
  return std::make_shared<Buckets>(std::move(s3));
}

}  // namespace headrace::lake
