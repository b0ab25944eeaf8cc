#include "io/listing.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/util/uri.h>

#include "base/status.h"
#include "base/text.h"
#include "headrace/load.h"
#include "io/s3.h"

namespace headrace::io {
namespace {

constexpr size_t kMaxFiles = 1'000'000;
constexpr int kMaxFolderDepth = 64;
constexpr std::string_view kWildcards = "*?[";

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Sorts as text, but with each run of digits as a number, so that part-2 comes before part-10.
std::string NaturalKey(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const size_t digits = std::ranges::find_if_not(name, absl::ascii_isdigit) - name.begin();
    if (digits == 0) {
      key += name[0];
      name.remove_prefix(1);
      continue;
    }
    const size_t zeros = std::min(name.find_first_not_of('0'), digits);
    key += {'0', static_cast<char>(std::min<size_t>(digits - zeros, 255))};
    key += name.substr(zeros, digits - zeros);
    name.remove_prefix(digits);
  }
  return key;
}

// Finds the files of one path that the user gave.
class Walk {
 public:
  Walk(std::shared_ptr<arrow::fs::FileSystem> s3, std::vector<SourceFile>& files, PassedOver& passed_over)
      : s3_(std::move(s3)), files_(files), passed_over_(passed_over) {}

  absl::Status Run(const std::string& path, bool may_be_empty) {
    const size_t before = files_.size();
    absl::StatusOr<SourceFile> start = Stat(s3_, path);
    // A name that exists is never a pattern.
    const size_t wildcard =
        absl::IsNotFound(start.status()) ? path.find_first_of(kWildcards) : std::string::npos;
    if (wildcard != std::string::npos) {
      const size_t folder_size = path.rfind('/', wildcard) + 1;
      pattern_ = absl::StrSplit(path.substr(folder_size), '/', absl::SkipEmpty());
      start = Stat(s3_, folder_size == 0 ? "." : path.substr(0, folder_size));
    }
    // On S3 a folder goes with its last file, so only its bucket must be there.
    if (may_be_empty && s3_ && absl::IsNotFound(start.status()) && (path.ends_with('/') || !pattern_.empty()))
      return Stat(s3_, path.substr(0, path.find('/', path.find("//") + 2) + 1)).status();
    HEADRACE_RETURN_IF_ERROR(start.status());
    HEADRACE_RETURN_IF_ERROR(Visit(*start, {0}, 0));
    if (files_.size() > before || may_be_empty) return absl::OkStatus();
    return absl::NotFoundError(pattern_.empty() ? "the folder " + start->name + " has no files to load"
                                                : "no file matches " + Printable(path));
  }

 private:
  // `places` tells how much of `pattern_` the path to `entry` has matched. With "**", which stands for any
  // number of folders, that can be so in several ways.
  absl::Status Visit(const SourceFile& entry, std::set<size_t> places, int depth) {
    for (const size_t place : places) {
      if (place < pattern_.size() && pattern_[place] == "**") places.insert(place + 1);
    }
    if (!entry.is_folder) {
      if (files_.size() == kMaxFiles)
        return RefusedError(absl::StrCat("there are more files than the limit of ", kMaxFiles));
      if (places.contains(pattern_.size())) files_.push_back(entry);
      return absl::OkStatus();
    }
    if (depth == kMaxFolderDepth)
      return RefusedError(
          absl::StrCat(entry.name, " lies deeper than the limit of ", kMaxFolderDepth, " folders"));
    HEADRACE_ASSIGN_OR_RETURN(std::vector<SourceFile> children, SortedChildren(entry));
    for (SourceFile& child : children) {
      const std::string name = BaseName(child.path);
      std::set<size_t> next;
      bool is_wanted = !IsPassedOver(name);
      for (const size_t place : places) {
        if (place == pattern_.size() || pattern_[place] == "**") {
          next.insert(place);
        } else if (fnmatch(pattern_[place].c_str(), name.c_str(), 0) == 0) {
          next.insert(place + 1);
          is_wanted |= IsPassedOver(pattern_[place]);  // A pattern such as *.tmp asks for just those files.
        }
      }
      if (!next.empty() && !is_wanted) passed_over_.Add(child.path);
      if (next.empty() || !is_wanted) continue;
      if (!s3_) {
        HEADRACE_ASSIGN_OR_RETURN(child, Stat(nullptr, std::string(absl::StripPrefix(child.path, "./"))));
      }
      HEADRACE_RETURN_IF_ERROR(Visit(child, std::move(next), depth + 1));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<SourceFile>> SortedChildren(const SourceFile& folder) {
    // A link such as `latest`, beside the folder that it points to, would load those rows twice.
    if (std::error_code ignored;
        !s3_ && !seen_.insert(std::filesystem::canonical(folder.path, ignored)).second) {
      return RefusedError(folder.name +
                          " is the same folder as another, through a link; name the folders to load");
    }
    HEADRACE_ASSIGN_OR_RETURN(std::vector<SourceFile> children, ListFolder(folder));
    std::vector<std::pair<std::string, SourceFile>> keyed;
    for (SourceFile& child : children) {
      const std::string name = BaseName(child.path);
      if (name == "_delta_log" || name == ".hoodie") {
        return RefusedError(
            folder.name +
            " is a Delta Lake or Hudi table, whose files also hold rows that were deleted; export it first");
      }
      keyed.emplace_back(NaturalKey(name) + '\0' + name, std::move(child));
    }
    std::ranges::sort(keyed, {}, &std::pair<std::string, SourceFile>::first);
    for (size_t i = 0; i < keyed.size(); ++i) children[i] = std::move(keyed[i].second);
    return children;
  }

  const std::shared_ptr<arrow::fs::FileSystem> s3_;  // Null for a local path.
  std::vector<SourceFile>& files_;
  PassedOver& passed_over_;
  std::vector<std::string> pattern_;  // A name for each level below the folder at which the walk starts.
  std::set<std::filesystem::path> seen_;
};

}  // namespace

void PassedOver::Add(std::string_view path) {
  constexpr size_t kMaxListed = 10;
  if (++count_ <= kMaxListed) absl::StrAppend(&first_, count_ > 1 ? ", " : "", Printable(path));
  if (count_ == kMaxListed + 1) first_ += " and more";
}

std::string PassedOver::Notice() const {
  return count_ == 0 ? ""
                     : absl::StrCat("passed over ", count_, count_ == 1 ? " name: " : " names: ", first_);
}

absl::StatusOr<std::vector<SourceFile>> ListFiles(const std::vector<std::string>& paths,
                                                  const std::string& s3_endpoint, PassedOver* passed_over,
                                                  bool may_be_empty) {
  if (paths.empty()) return absl::InvalidArgumentError("there are no files to load");
  if (std::ranges::count(paths, "-") > 1)
    return absl::InvalidArgumentError("standard input (-) can be read only once");
  std::vector<SourceFile> files;
  PassedOver unwanted;
  std::shared_ptr<arrow::fs::FileSystem> s3;
  for (const std::string& path : paths) {
    if (path == "-") {
      files.push_back({.path = path, .name = "standard input"});
      continue;
    }
    if (IsOnS3(path)) HEADRACE_RETURN_IF_ERROR(CheckS3Path(path));
    if (IsOnS3(path) && !s3) {
      HEADRACE_ASSIGN_OR_RETURN(s3, ConnectToS3(s3_endpoint));
    }
    Walk walk(IsOnS3(path) ? s3 : nullptr, files, passed_over != nullptr ? *passed_over : unwanted);
    HEADRACE_RETURN_IF_ERROR(walk.Run(path, may_be_empty));
  }
  return files;
}

bool IsPassedOver(std::string_view name) {
  // A column's name may start with an underscore, and so may its folder's.
  const bool is_marker = name.starts_with('_') && !absl::StrContains(name, '=');
  return is_marker || name.starts_with('.') || name.ends_with(".part") || name.ends_with(".tmp");
}

std::vector<FolderValue> FolderValuesOf(std::string_view path) {
  std::vector<FolderValue> values;
  for (const std::string_view folder : absl::StrSplit(path.substr(0, path.rfind('/') + 1), '/')) {
    const size_t equals = folder.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    FolderValue value = {arrow::util::UriUnescape(folder.substr(0, equals)),
                         arrow::util::UriUnescape(folder.substr(equals + 1))};
    if (value.text == "__HIVE_DEFAULT_PARTITION__") value.text.reset();
    std::erase_if(values,
                  [&](const FolderValue& outer) { return absl::EqualsIgnoreCase(outer.name, value.name); });
    values.push_back(std::move(value));
  }
  return values;
}

}  // namespace headrace::io
