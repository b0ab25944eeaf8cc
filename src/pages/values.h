// Decoding the values of a column's pages, in any encoding.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <type_traits>

#include <arrow/buffer.h>
#include <parquet/encoding.h>

#include "pages/bytes.h"
#include "pages/integers.h"
#include "pages/page_reader.h"

namespace headrace::pages {

// The most values that are decoded at once, so that they stay in the first-level cache.
inline constexpr size_t kStepValues = 1024;

// Room for so many values. It costs nothing to make, whereas an array of strings would be cleared.
template <typename T>
union StepBuffer {
  StepBuffer() {}  // NOLINT(*-member-init, *-equals-default)
  std::span<T> first(size_t count) { return {values, count}; }

  T values[kStepValues];
};

// `Stored` is one of Parquet's physical types. The common encodings are decoded here, and the others by
// Arrow. A string points into its page or the dictionary, and is valid until the next call. Every call may
// throw.
template <typename Stored>
class ValueDecoder {
 public:
  using Value = Stored::c_type;
  static constexpr bool kIsText = std::is_same_v<Value, parquet::ByteArray>;

  ValueDecoder(const parquet::ColumnDescriptor& column, arrow::MemoryPool* pool)
      : column_(column), pool_(pool) {}

  void SetDictionary(Page page) {
    using parquet::Encoding;
    Require(!dictionary_buffer_, "a column has two dictionaries");
    Require(!kIsFlag && (page.header.encoding == Encoding::PLAIN ||
                         page.header.encoding == Encoding::PLAIN_DICTIONARY),
            "a dictionary has an unknown encoding");
    const size_t count = page.header.count;
    Require(count <= page.bytes.size() / 4, "a dictionary is cut short");  // No value takes fewer bytes.
    PARQUET_ASSIGN_OR_THROW(dictionary_buffer_, arrow::AllocateBuffer(count * sizeof(Value), pool_));
    dictionary_ = {dictionary_buffer_->mutable_data_as<Value>(), count};
    rest_ = page.bytes;
    DecodePlain(dictionary_);
    if (kIsText) dictionary_text_ = std::move(page.buffer);
  }

  // `bytes` are the values of a data page, and must stay until the next one starts.
  void Start(const PageHeader& header, std::string_view bytes) {
    rest_ = bytes;
    encoding_ = header.encoding;
    count_ = header.count;
    method_ = Method::kUnchosen;
  }

  // At most kStepValues.
  void Decode(std::span<Value> out) {
    if (out.empty()) return;
    // Don't choose before a value is wanted: a page of NULLs may have no bytes, whatever its encoding.
    if (method_ == Method::kUnchosen) ChooseMethod();
    if (method_ == Method::kPlain) return DecodePlain(out);
    if (method_ == Method::kIndexes) return LookUp(out);
    if (method_ == Method::kDeltas) return DecodeDeltas(out);
    const auto count = static_cast<int>(out.size());
    Require(by_arrow_->Decode(out.data(), count) == count, "a page has fewer values than it says");
  }

  // At most kStepValues.
  void Skip(size_t count) {
    if (count == 0) return;
    if (method_ == Method::kUnchosen) ChooseMethod();
    if (method_ == Method::kIndexes) {
      indexes_.Skip(count);
    } else if (method_ == Method::kPlain && !kIsText) {
      TakeBytes(rest_, count * sizeof(Value));
    } else {
      StepBuffer<Value> dropped;
      Decode(dropped.first(count));
    }
  }

  // Whether kSlack bytes follow the strings that were decoded last.
  bool has_slack() const { return method_ != Method::kArrow; }

 private:
  enum class Method { kUnchosen, kPlain, kIndexes, kDeltas, kArrow };
  static constexpr bool kIsFlag = std::is_same_v<Value, bool>;
  static constexpr bool kIsInteger = std::is_integral_v<Value> && !kIsFlag;

  void ChooseMethod() {
    using parquet::Encoding;
    if (encoding_ == Encoding::PLAIN && !kIsFlag) {
      method_ = Method::kPlain;
    } else if (encoding_ == Encoding::RLE_DICTIONARY || encoding_ == Encoding::PLAIN_DICTIONARY) {
      method_ = Method::kIndexes;
      const auto width = static_cast<uint8_t>(TakeBytes(rest_, 1)[0]);
      indexes_ = RunDecoder(rest_, width);
    } else if ((kIsInteger && encoding_ == Encoding::DELTA_BINARY_PACKED) ||
               (kIsText && encoding_ == Encoding::DELTA_LENGTH_BYTE_ARRAY)) {
      method_ = Method::kDeltas;
      deltas_ = DeltaDecoder(rest_);
      if (kIsText) rest_ = deltas_.After();
    } else {
      Require(encoding_ < Encoding::UNDEFINED, "a page has an unknown encoding");
      method_ = Method::kArrow;
      by_arrow_ = parquet::MakeTypedDecoder<Stored>(static_cast<Encoding::type>(encoding_), &column_, pool_);
      by_arrow_->SetData(count_, reinterpret_cast<const uint8_t*>(rest_.data()),
                         static_cast<int>(rest_.size()));
    }
  }

  void DecodePlain(std::span<Value> out) {
    if constexpr (kIsText) {
      std::string_view rest = rest_;
      for (Value& value : out) value = TakeBytes(rest, LoadRaw<uint32_t>(TakeBytes(rest, 4).data()));
      rest_ = rest;
    } else {
      std::memcpy(out.data(), TakeBytes(rest_, out.size_bytes()).data(), out.size_bytes());
    }
  }

  void LookUp(std::span<Value> out) {
    StepBuffer<uint32_t> buffer;
    const std::span<uint32_t> indexes = buffer.first(out.size());
    indexes_.Decode(indexes);
    const std::span<const Value> dictionary = dictionary_;
    for (size_t i = 0; i < out.size(); ++i) {
      Require(indexes[i] < dictionary.size(), "an index lies outside its dictionary");
      out[i] = dictionary[indexes[i]];
    }
  }

  void DecodeDeltas(std::span<Value> out) {
    if constexpr (kIsText) {
      StepBuffer<uint32_t> buffer;
      const std::span<uint32_t> lengths = buffer.first(out.size());
      deltas_.Decode(lengths);
      std::string_view rest = rest_;
      for (size_t i = 0; i < out.size(); ++i) out[i] = TakeBytes(rest, lengths[i]);
      rest_ = rest;
    } else if constexpr (kIsInteger) {
      deltas_.Decode(out);
    }
  }

  const parquet::ColumnDescriptor& column_;
  arrow::MemoryPool* const pool_;
  std::span<Value> dictionary_;
  std::shared_ptr<arrow::Buffer> dictionary_buffer_;
  std::shared_ptr<arrow::Buffer> dictionary_text_;  // What its strings point into.

  // The page.
  std::string_view rest_;
  int32_t encoding_ = 0;
  int32_t count_ = 0;
  Method method_ = Method::kUnchosen;
  RunDecoder indexes_;
  DeltaDecoder deltas_;
  std::unique_ptr<parquet::TypedDecoder<Stored>> by_arrow_;
};

}  // namespace headrace::pages
