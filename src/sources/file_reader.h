// Reads one file: works out its format and dialect, and feeds its bytes to the decoder for that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "formats/decoder.h"
#include "formats/sniff/csv_dialect.h"
#include "formats/sniff/read_options.h"
#include "io/input.h"

namespace headrace::sources {

// For one thread at a time.
class FileReader {
 public:
  using BlockPtr = std::unique_ptr<formats::Block>;

  // Null for a file with neither columns nor rows. `options` must outlive the reader.
  static absl::StatusOr<std::unique_ptr<FileReader>> Open(io::Input input,
                                                          const formats::ReadOptions& options);

  formats::Format format() const { return format_; }
  const std::string& name() const { return input_.file().name; }
  const std::string& path() const { return input_.file().path; }
  bool lacks_names() const { return format_ == formats::Format::kCsv && csv_.header_line == 0; }
  bool is_json_array() const { return is_json_array_; }
  arrow::FieldVector columns() const { return decoder_->columns(); }
  const std::string& delimiter() const { return csv_.dialect.syntax.delimiter; }
  // The format and the dialect, for people.
  std::string Describe() const;

  // Needed for Next and Sample.
  void SetMapping(formats::Mapping mapping) {
    mapping_ = std::make_shared<formats::Mapping>(std::move(mapping));
  }

  // Null at the end.
  absl::StatusOr<BlockPtr> Next();

  // For text, before Next. Returns a copy of about the first `bytes`, or null if they hold no row. Reduces
  // `bytes` by the size of the file, or to zero if the file is longer.
  absl::StatusOr<BlockPtr> Sample(size_t& bytes) const;

 private:
  FileReader(io::Input input, const formats::ReadOptions& options)
      : input_(std::move(input)), options_(options) {}

  // Leaves `decoder_` null if the file is empty.
  absl::Status OpenDecoder();
  formats::DecodeLimits Limits() const;
  std::unique_ptr<formats::TextDecoder> NewTextDecoder() const;

  io::Input input_;
  const formats::ReadOptions& options_;
  formats::Format format_ = formats::Format::kCsv;
  std::string encoding_ = options_.encoding;
  bool is_json_array_ = false;
  formats::CsvHead csv_;
  std::shared_ptr<const formats::Mapping> mapping_;
  std::unique_ptr<formats::Decoder> decoder_;
  uint64_t position_ = 0;  // The stored bytes that the blocks of text so far stand for.
};

}  // namespace headrace::sources
