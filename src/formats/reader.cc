#include "formats/reader.h"

#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::formats {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kIpcFileMagic = "ARROW1\0\0"sv;

// The name of a format that there is no reader for, and that would pass for CSV or fail obscurely as such.
std::string_view ForeignFormat(std::string_view start) {
  if (start.starts_with("PK\3\4")) return "a ZIP archive or an Excel workbook";
  if (start.starts_with("\xd0\xcf\x11\xe0")) return "an Excel workbook";
  if (start.starts_with("BZh") && absl::StrContains(start, "1AY&SY")) return "compressed with bzip2";
  if (start.starts_with("\xfd\x37zXZ")) return "compressed with xz";
  absl::ConsumePrefix(&start, "\xef\xbb\xbf");
  start = absl::StripLeadingAsciiWhitespace(start);
  const std::string_view rest = absl::StripLeadingAsciiWhitespace(start.substr(start.empty() ? 0 : 1));
  if ((start.starts_with('{') || start.starts_with('[')) && rest.find_first_of("\"{[]}") == 0) return "JSON";
  return "";
}

std::optional<Format> FormatOfContent(std::string_view start) {
  // A CSV header may start with these letters too, but Parquet goes on with a control character.
  if (start.starts_with("PAR1") && start.size() > 4 && start[4] < ' ' && !absl::ascii_isspace(start[4])) {
    return Format::kParquet;
  }
  if (start.starts_with(kIpcFileMagic) || start.starts_with("\xff\xff\xff\xff")) return Format::kArrow;
  return std::nullopt;
}

Format FormatOfName(const std::string& path) {
  const std::string lower = absl::AsciiStrToLower(path);
  const std::string_view name = absl::StripSuffix(absl::StripSuffix(lower, ".gz"), ".zst");
  if (name.ends_with(".parquet")) return Format::kParquet;
  for (const std::string_view extension : {".arrow", ".arrows", ".feather", ".ipc"}) {
    if (name.ends_with(extension)) return Format::kArrow;
  }
  return Format::kCsv;
}

}  // namespace

absl::StatusOr<std::unique_ptr<FileReader>> OpenReader(const SourceFile& file, const ReadOptions& options,
                                                       std::stop_token stop) {
  HEADRACE_ASSIGN_OR_RETURN(Input input, Input::Open(file, std::move(stop)));
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view start, input.Named(input.stream().Peek(64)));
  const Format format = options.format.value_or(FormatOfContent(start).value_or(FormatOfName(file.path)));
  if (format == Format::kCsv) {
    if (const std::string_view foreign = ForeignFormat(start); !foreign.empty() && !options.format) {
      return absl::InvalidArgumentError(
          absl::StrCat(file.name, " is ", foreign,
                       "; only CSV, Parquet and Arrow IPC are read, plain or in gzip or zstd"));
    }
    return OpenCsv(std::move(input), options);
  }
  if (options.csv.delimiter || options.csv.header || options.csv.null) {
    return absl::InvalidArgumentError(file.name + " is not CSV, so delimiter, header and null do not apply");
  }
  if (format == Format::kParquet) return OpenParquet(input, options);
  return start.starts_with(kIpcFileMagic) ? OpenIpcFile(std::move(input)) : OpenIpcStream(std::move(input));
}

arrow::Result<std::shared_ptr<arrow::RecordBatch>> Arrange(const arrow::RecordBatch& batch,
                                                           const Layout& layout) {
  ARROW_RETURN_NOT_OK(batch.Validate());
  arrow::ArrayVector columns;
  for (const size_t index : layout.file_columns) {
    columns.push_back(batch.column(index));
    // Encoding follows offsets, which a damaged file can point anywhere.
    if (const arrow::Status status = columns.back()->ValidateFull(); !status.ok()) {
      return status.WithMessage("column ", Quoted(batch.column_name(index)), ": ", status.message());
    }
  }
  return arrow::RecordBatch::Make(layout.schema, batch.num_rows(), std::move(columns));
}

}  // namespace headrace::formats
