// One pass over the files of a load.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "io/archive.h"
#include "io/digest.h"
#include "io/input.h"
#include "io/listing.h"

namespace headrace::io {

// Opens the files one after another, with the members of an archive in its place. For one thread at a time,
// except Stop.
class FileSeries {
 public:
  // `files` must outlive this. With `digests`, what is read is also digested.
  FileSeries(std::span<const SourceFile> files, bool digests, const std::stop_token& stop)
      : unopened_(files), digests_(digests), forward_stop_(stop, [this] { Stop(); }) {}

  // Ends the file before, and fails if that has changed meanwhile. Unset after the last.
  absl::StatusOr<std::optional<Input>> Next();

  // Reads all that is left. Returns a digest of the files' order, of their decompressed bytes, and of the
  // values in the names of their folders.
  absl::StatusOr<std::string> FinishDigest();

  // Makes a read fail rather than wait.
  void Stop() { stop_.request_stop(); }

  std::span<const SourceFile> unopened() const { return unopened_; }
  bool is_in_archive() const { return archive_ != nullptr; }
  std::stop_token stop_token() const { return stop_.get_token(); }
  const PassedOver& passed_over() const { return passed_over_; }  // In archives.

 private:
  absl::Status EndFile();
  // These set `open_`, unless they meet an archive, its end, or a member that is passed over.
  absl::Status OpenFile();
  absl::Status OpenMember();

  std::span<const SourceFile> unopened_;
  const bool digests_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> forward_stop_;

  std::optional<Input> open_;
  std::optional<Input> archive_file_;  // This and the next are set while members are being read.
  std::shared_ptr<Archive> archive_;
  bool is_zip_ = false;
  absl::Status error_;  // Once a file has been missed, there is no going on.
  Digest digest_;
  PassedOver passed_over_;
};

}  // namespace headrace::io
