// Where a lake's files are: in a folder, or on S3.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/io/type_fwd.h>

namespace headrace::lake {

// One thread at a time may use it. A file that is dropped before Finish may be there in part, or not at all.
class NewFile {
 public:
  virtual ~NewFile() = default;

  virtual absl::Status Append(std::string_view bytes) = 0;
  // Makes the bytes durable. Call it once.
  virtual absl::Status Finish() = 0;
  virtual int64_t size() const = 0;
};

// Thread-safe. Paths are absolute, and those of folders end in "/". Errors name the path, and are never
// InvalidArgument or NotFound, which would blame a load or its table.
class FileStore {
 public:
  virtual ~FileStore() = default;

  // Whether each call waits for the network, and so has no place in a transaction.
  virtual bool is_remote() const = 0;

  // The file's folder must exist.
  virtual absl::StatusOr<std::unique_ptr<NewFile>> Create(const std::string& path) const = 0;
  // The result's ReadAt is thread-safe. Unlike the other errors, this call's may lack the path.
  virtual absl::StatusOr<std::shared_ptr<arrow::io::RandomAccessFile>> Open(
      const std::string& path) const = 0;
  // Unset if there is no such file.
  virtual absl::StatusOr<std::optional<int64_t>> Size(const std::string& path) const = 0;
  // The names of its files and folders. Empty if it is not there.
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& folder) const = 0;

  // Gives a file a second path, which appears whole or not at all. If `to` exists already, it must have the
  // same bytes.
  virtual absl::Status Copy(const std::string& from, const std::string& to) const = 0;

  // These succeed if it is not there.
  virtual absl::Status RemoveFile(const std::string& path) const = 0;
  virtual absl::Status RemoveFolder(const std::string& folder) const = 0;

  // Creates the folder and its missing parents, durably.
  virtual absl::Status MakeFolder(const std::string& folder) const = 0;
  // Makes the names of its files durable.
  virtual absl::Status SyncFolder(const std::string& folder) const = 0;
};

std::shared_ptr<const FileStore> LocalStorage();

// `endpoint` is as in LakeOptions.
absl::StatusOr<std::shared_ptr<const FileStore>> S3Storage(const std::string& endpoint);

}  // namespace headrace::lake
