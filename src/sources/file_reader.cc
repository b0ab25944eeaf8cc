#include "sources/file_reader.h"

#include <algorithm>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/keyed_table.h"
#include "formats/csv/decoder.h"
#include "formats/ipc/decoder.h"
#include "formats/json/decoder.h"
#include "formats/parquet/decoder.h"
#include "formats/sniff/format.h"
#include "sources/file_options.h"

namespace headrace::sources {

using formats::Format;

absl::StatusOr<std::unique_ptr<FileReader>> FileReader::Open(io::Input input,
                                                             const formats::ReadOptions& options) {
  std::unique_ptr<FileReader> reader(new FileReader(std::move(input), options));
  HEADRACE_RETURN_IF_ERROR(reader->OpenDecoder());
  if (!reader->decoder_) return nullptr;
  return reader;
}

absl::Status FileReader::OpenDecoder() {
  const auto peek = [&] { return input_.Named(input_.stream().Peek(formats::kFormatSniffBytes)); };
  HEADRACE_ASSIGN_OR_RETURN(std::string_view start, peek());
  format_ = options_.format.value_or(formats::GuessFormat(start, input_.file().path));
  if (!IsText(format_)) {
    HEADRACE_RETURN_IF_ERROR(CheckOptionsApply(options_, format_, name()));
    const auto open = format_ == Format::kParquet ? formats::OpenParquetDecoder : formats::OpenIpcDecoder;
    HEADRACE_ASSIGN_OR_RETURN(decoder_, open(input_, Limits()));
    return absl::OkStatus();
  }
  if (const std::string_view foreign = formats::ForeignFormat(start); !foreign.empty() && !options_.format) {
    return RefusedError(absl::StrCat(
        name(), " is ", foreign,
        "; only CSV, JSON, Parquet and Arrow IPC are read, plain, compressed, or in a zip or tar archive"));
  }
  HEADRACE_RETURN_IF_ERROR(input_.DecodeText(encoding_));
  HEADRACE_ASSIGN_OR_RETURN(start, peek());
  const bool blank = start.size() < formats::kFormatSniffBytes && absl::StripAsciiWhitespace(start).empty();
  if (blank && format_ == Format::kJson) return absl::OkStatus();
  if (!options_.format && (formats::StartsAsJson(start) || options_.debezium)) format_ = Format::kJson;
  is_json_array_ = start.find('[') < start.find('{');
  HEADRACE_RETURN_IF_ERROR(CheckOptionsApply(options_, format_, name()));
  if (format_ == Format::kCsv) {
    input_.DropFooter(options_.csv.skip_footer, options_.csv.syntax.row_end);
    HEADRACE_ASSIGN_OR_RETURN(csv_, formats::ReadCsvHead(input_, options_));
    if (csv_.dialect.width == 0) return absl::OkStatus();
  } else if (absl::StrContains(start.substr(0, 4), '\0')) {
    return RefusedError(absl::StrCat(name(), " line 1: ", formats::kNulInFile));
  }
  decoder_ = NewTextDecoder();
  return absl::OkStatus();
}

formats::DecodeLimits FileReader::Limits() const {
  // Text is quickest in blocks that fit a core's cache. Parquet gains more from fewer, larger batches.
  const size_t larger =
      std::max(options_.block_bytes, std::min(2 * options_.block_bytes, options_.wide_block_bytes));
  return {.wide_batch_bytes = options_.wide_block_bytes,
          .batch_bytes = format_ == Format::kParquet ? larger : options_.block_bytes};
}

std::unique_ptr<formats::TextDecoder> FileReader::NewTextDecoder() const {
  if (format_ == Format::kCsv) return std::make_unique<formats::CsvDecoder>(name(), csv_.dialect, Limits());
  using enum formats::JsonOptions::Unknown;
  formats::JsonOptions json{.root = options_.json_root.value_or(formats::JsonPath()),
                            .is_file = true,
                            .debezium = options_.debezium,
                            .skips_marker_keys = options_.debezium};
  if (options_.adds_columns()) {
    json.unknown_columns = json.unknown_fields = kAdded;
  } else if (options_.on_new_column == OnNewColumn::kIgnore) {
    json.unknown_columns = json.unknown_fields = kSkipped;
    json.needs_a_column = true;
  }
  if (HasPrimaryKey(options_.table.get())) {
    json.forbidden_keys = {kDorisOperationColumn};
    json.why_forbidden = "marks deletes only over HTTP; name it __op";
  }
  return formats::MakeJsonDecoder(name(), std::move(json), Limits());
}

std::string FileReader::Describe() const {
  std::string text(NameOf(format_));
  if (IsText(format_)) absl::StrAppend(&text, ", ", encoding_);
  if (format_ != Format::kCsv) return text;
  return absl::StrCat(
      text, ", delimiter ", Quoted(delimiter()), csv_.dialect.syntax.padded ? " with padding" : "", ", ",
      csv_.header_line == 0 ? "no header" : absl::StrCat("header on line ", csv_.header_line));
}

absl::StatusOr<FileReader::BlockPtr> FileReader::Next() {
  auto* const text = dynamic_cast<formats::TextDecoder*>(decoder_.get());
  if (text == nullptr) return decoder_->Next(mapping_);
  const size_t block_bytes = Limits().BatchBytes(csv_.dialect.width, options_.block_bytes);
  while (!decoder_->exhausted()) {
    const size_t size = std::max(block_bytes, text->held_bytes());
    HEADRACE_ASSIGN_OR_RETURN(const size_t count,
                              input_.Named(input_.stream().Read(size, text->Reserve(size))));
    text->PushReserved(count);
    if (count < size) text->Finish();
    HEADRACE_ASSIGN_OR_RETURN(BlockPtr block, decoder_->Next(mapping_));
    if (!block) continue;
    block->AddProgress(input_.stored_position() - position_);
    position_ = input_.stored_position();
    return block;
  }
  return nullptr;
}

absl::StatusOr<FileReader::BlockPtr> FileReader::Sample(size_t& bytes) const {
  const size_t wanted = std::exchange(bytes, 0);
  // Looks further if the first row is long. JSON may start with any amount of white space, so there is a
  // limit.
  for (size_t size = wanted; size <= 4 * formats::DecodeLimits().row_bytes; size *= 2) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view start, input_.Named(input_.stream().Peek(size)));
    const bool whole = start.size() < size;
    const std::unique_ptr<formats::TextDecoder> decoder = NewTextDecoder();
    decoder->Push(start);
    if (whole) decoder->Finish();
    HEADRACE_ASSIGN_OR_RETURN(BlockPtr block, decoder->Next(mapping_));
    if (whole) bytes = wanted - std::min(wanted, start.size());
    if (block || whole) return block;
  }
  return nullptr;
}

}  // namespace headrace::sources
