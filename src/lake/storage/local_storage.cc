// A lake's files in a folder.
#include <arrow/io/file.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "lake/disk.h"
#include "lake/storage/storage.h"

namespace headrace::lake {
namespace {

class NewLocalFile final : public NewFile {
 public:
  explicit NewLocalFile(Handle handle) : handle_(std::move(handle)) {}

  absl::Status Append(std::string_view bytes) override { return handle_.Append(bytes); }
  absl::Status Finish() override { return handle_.Sync(); }
  int64_t size() const override { return handle_.size(); }

 private:
  Handle handle_;
};

class Folders final : public FileStore {
 public:
  bool is_remote() const override { return false; }

  absl::StatusOr<std::unique_ptr<NewFile>> Create(const std::string& path) const override {
    HEADRACE_ASSIGN_OR_RETURN(Handle handle, Handle::CreateFile(path));
    return std::make_unique<NewLocalFile>(std::move(handle));
  }

  absl::StatusOr<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) const override {
    return FromArrow(arrow::io::ReadableFile::Open(path));
  }

  absl::StatusOr<std::optional<int64_t>> Size(const std::string& path) const override {
    return FileSize(path);
  }
  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) const override {
    return ListFolder(folder);
  }
  absl::Status Copy(const std::string& from, const std::string& to) const override { return Link(from, to); }
  absl::Status RemoveFile(const std::string& path) const override { return lake::RemoveFile(path); }
  absl::Status RemoveFolder(const std::string& folder) const override { return Remove(folder); }
  absl::Status MakeFolder(const std::string& folder) const override { return MakeFolders(folder); }
  absl::Status SyncFolder(const std::string& folder) const override { return lake::SyncFolder(folder); }
};

}  // namespace

std::shared_ptr<const FileStore> LocalStorage() { return std::make_shared<Folders>(); }

}  // namespace headrace::lake
