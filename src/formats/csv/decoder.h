// The decoder of CSV. It finds where fields and rows end, which is the only serial part of the work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "formats/csv/block.h"
#include "formats/csv/dialect.h"
#include "formats/decoder.h"

namespace headrace::formats {

class CsvDecoder final : public TextDecoder {
 public:
  // `name` is that of the input, for messages.
  CsvDecoder(std::string name, CsvDialect dialect, DecodeLimits limits);

  char* Reserve(size_t bytes) override;
  void PushReserved(size_t bytes) override { held_ += bytes; }
  size_t held_bytes() const override { return held_; }
  bool exhausted() const override { return finished_ && held_ == 0; }
  arrow::FieldVector columns() const override;
  absl::StatusOr<std::unique_ptr<Block>> Next(const std::shared_ptr<const Mapping>& mapping) override;

  // Next, for sniffing. Returns the whole rows so far, which may be none.
  absl::StatusOr<CsvText> TakeText();

 private:
  const Origin origin_;
  const std::shared_ptr<const CsvDialect> dialect_;
  const DecodeLimits limits_;
  std::shared_ptr<arrow::Buffer> buffer_;  // Starts with the `held_` bytes.
  size_t held_ = 0;
  uint64_t line_ = dialect_->first_line;  // At which those bytes start.
  bool at_start_ = true;
};

}  // namespace headrace::formats
