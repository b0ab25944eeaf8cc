#include "io/file_series.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_split.h>

#include "base/status.h"
#include "base/text.h"
#include "headrace/load.h"

namespace headrace::io {
namespace {

// The files of Excel and of OpenDocument are zip archives with these members.
bool IsPartOfWorkbook(std::string_view path) {
  return path == "[Content_Types].xml" || path == "mimetype" || path.starts_with("docProps/") ||
         (path.starts_with("xl/") && path.find(".xml") != std::string_view::npos);
}

bool HasPartToPassOver(std::string_view path) {
  const std::vector<std::string_view> names = absl::StrSplit(path, '/');
  return std::ranges::any_of(
      names, [](std::string_view name) { return name != "." && name != ".." && IsPassedOver(name); });
}

}  // namespace

absl::StatusOr<std::optional<Input>> FileSeries::Next() {
  if (error_.ok() && open_) error_ = EndFile();
  while (error_.ok() && !open_ && (archive_ || !unopened_.empty()))
    error_ = archive_ ? OpenMember() : OpenFile();
  HEADRACE_RETURN_IF_ERROR(error_);
  if (open_ && digests_) open_->StartDigest();
  return open_;
}

absl::Status FileSeries::EndFile() {
  const Input ended = *std::exchange(open_, std::nullopt);
  if (digests_) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string content, ended.FinishDigest());
    digest_.AddField(content);
    for (const FolderValue& value : FolderValuesOf(ended.file().path))
      digest_.AddField(value.text ? value.name + "=" + *value.text : value.name);
  }
  return CheckUnchanged(ended.file());
}

absl::Status FileSeries::OpenFile() {
  HEADRACE_ASSIGN_OR_RETURN(Input input, Input::Open(unopened_.front(), stop_.get_token()));
  unopened_ = unopened_.subspan(1);
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view start,
                            input.Named(input.stream().Peek(Archive::kMagicBytes)));
  const std::optional<Archive::Kind> kind = Archive::Detect(start);
  if (!kind) {
    open_ = std::move(input);
    return absl::OkStatus();
  }
  // `archive_file_` keeps the stream alive.
  std::shared_ptr<arrow::io::InputStream> bytes(std::shared_ptr<void>(), &input.stream());
  is_zip_ = kind == Archive::Kind::kZip;
  if (is_zip_) {
    HEADRACE_ASSIGN_OR_RETURN(bytes, input.Seekable());
  }
  archive_file_ = input;
  HEADRACE_ASSIGN_OR_RETURN(archive_, input.Named(Archive::Open(*kind, std::move(bytes))));
  return absl::OkStatus();
}

absl::Status FileSeries::OpenMember() {
  const SourceFile& outer = archive_file_->file();
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<Archive::Member> member,
                            archive_file_->Named(archive_->Next()));
  if (!member) {
    archive_.reset();
    return CheckUnchanged(outer);
  }
  if (IsPartOfWorkbook(member->path))
    return RefusedError(outer.name +
                        " is a workbook or another office document; save each sheet as CSV, and load those");
  const SourceFile file = {.path = outer.path + "/" + member->path,
                           .name = outer.name + "/" + Printable(member->path)};
  if (!member->bytes || HasPartToPassOver(member->path)) {
    passed_over_.Add(file.path);
    return absl::OkStatus();
  }
  HEADRACE_ASSIGN_OR_RETURN(open_, Input::FromStream(file, member->bytes));
  // A zip archive is read at any offset, past the stream that counts stored bytes.
  const auto position = [zip = is_zip_ ? archive_ : nullptr, outer_input = *archive_file_] {
    return zip ? zip->position() : outer_input.stored_position();
  };
  open_->CountStoredBytesBy([position, start = position()] { return std::max(position(), start) - start; });
  return absl::OkStatus();
}

absl::StatusOr<std::string> FileSeries::FinishDigest() {
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Input> next, Next());
    if (!next) return digest_.Hex();
  }
}

}  // namespace headrace::io
