#include "pages/page_header.h"

#include <limits>

#include "pages/bytes.h"

namespace headrace::pages {
namespace {

enum ThriftType {
  kStop,
  kTrue,
  kFalse,
  kByte,
  kI16,
  kI32,
  kI64,
  kDouble,
  kBinary,
  kList,
  kSet,
  kMap,
  kStruct
};

constexpr int kMaxThriftDepth = 16;
constexpr char kMalformedHeader[] = "a page's header is malformed";

uint8_t TakeByte(std::string_view& bytes) { return TakeBytes(bytes, 1)[0]; }

// Calls `take` with the id and the type of each field of a struct. It must take the field's value.
template <typename Take>
void ForFields(std::string_view& bytes, Take take) {
  uint64_t id = 0;
  for (uint8_t head = TakeByte(bytes); head != kStop; head = TakeByte(bytes)) {
    id = head >> 4 != 0 ? id + (head >> 4) : TakeZigzag(bytes);
    take(id, head & 15);
  }
}

void SkipThriftValue(std::string_view& bytes, int type, int depth = 0) {
  Require(depth < kMaxThriftDepth, kMalformedHeader);
  // As a field, a boolean is in its type. As an element, it takes a byte.
  const auto skip_element = [&](int of) { SkipThriftValue(bytes, of <= kFalse ? kByte : of, depth + 1); };
  if (type == kByte || type == kDouble) {
    TakeBytes(bytes, type == kByte ? 1 : 8);
  } else if (type == kI16 || type == kI32 || type == kI64) {
    TakeVarint(bytes);
  } else if (type == kBinary) {
    TakeBytes(bytes, TakeVarint(bytes));
  } else if (type == kList || type == kSet) {
    const uint8_t head = TakeByte(bytes);
    for (uint64_t count = head >> 4 == 15 ? TakeVarint(bytes) : head >> 4; count > 0; --count)
      skip_element(head & 15);
  } else if (type == kStruct) {
    ForFields(bytes, [&](uint64_t, int of) { SkipThriftValue(bytes, of, depth + 1); });
  } else {
    Require(type == kTrue || type == kFalse, kMalformedHeader);  // Parquet has no maps.
  }
}

int32_t TakeCount(std::string_view& bytes, int type) {
  Require(type == kI32, kMalformedHeader);
  const uint64_t value = TakeZigzag(bytes);
  Require(value <= std::numeric_limits<int32_t>::max(), kMalformedHeader);
  return static_cast<int32_t>(value);
}

// Takes the struct that only pages of this kind have.
void TakeOwnFields(std::string_view& bytes, PageHeader& header) {
  const bool is_v2 = header.kind == PageHeader::kDataV2;
  ForFields(bytes, [&](uint64_t id, int type) {
    if (id == 1) {
      header.count = TakeCount(bytes, type);
    } else if (id == (is_v2 ? 4 : 2)) {
      header.encoding = TakeCount(bytes, type);
    } else if (id == 3 && header.kind == PageHeader::kData) {
      header.level_encoding = TakeCount(bytes, type);
    } else if (id == 5 && is_v2) {
      header.definition_bytes = TakeCount(bytes, type);
    } else if (id == 6 && is_v2) {
      header.repetition_bytes = TakeCount(bytes, type);
    } else if (id == 7 && is_v2 && type == kFalse) {
      header.is_compressed = false;
    } else {
      SkipThriftValue(bytes, type);
    }
  });
}

}  // namespace

PageHeader TakePageHeader(std::string_view& bytes) {
  constexpr uint64_t kOwnFieldsOfFirstKind = 5;  // Those of the other kinds have the next ids.
  PageHeader header;
  bool has_own_fields = false;
  ForFields(bytes, [&](uint64_t id, int type) {
    if (id == 1) {
      header.kind = TakeCount(bytes, type);
    } else if (id == 2) {
      header.size = TakeCount(bytes, type);
    } else if (id == 3) {
      header.stored_size = TakeCount(bytes, type);
    } else if (id == 4 && type == kI32) {
      header.checksum = static_cast<uint32_t>(TakeZigzag(bytes));
    } else if (id == kOwnFieldsOfFirstKind + header.kind && type == kStruct) {
      TakeOwnFields(bytes, header);
      has_own_fields = true;
    } else {
      SkipThriftValue(bytes, type);
    }
  });
  Require(header.kind >= 0 && (has_own_fields || !header.is_known()), kMalformedHeader);
  return header;
}

}  // namespace headrace::pages
