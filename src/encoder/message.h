// What the writer and the reader of Arrow chunks agree on. See "Arrow chunks" in docs/protocol.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "encoder/flat_buffer.h"

namespace headrace::encoder {

// Each IPC message starts with this marker and the length of its metadata, as in an IPC stream.
inline constexpr uint32_t kMessageMarker = 0xffffffff;
inline constexpr size_t kMessagePrefixBytes = 8;

// Some types take no bytes per row, so the size of a chunk does not bound its rows.
inline constexpr int64_t kMaxChunkRows = INT32_MAX;

// From Arrow's Message.fbs.
inline constexpr int kMetadataVersion5 = 4;
enum MessageKind { kSchemaMessage = 1, kDictionaryMessage = 2, kRecordBatchMessage = 3 };

// Appends a message's prefix and metadata. `add_header` gets a FlatBufferWriter and the slot to fill.
template <typename AddHeader>
void AppendMessage(std::string& out, MessageKind kind, int64_t body_bytes, AddHeader add_header) {
  const size_t start = out.size();
  out.append(kMessagePrefixBytes, '\0');
  FlatBufferWriter writer(out);
  // Message: version, header_type, header, bodyLength
  const auto message = writer.AddTable(writer.root(), {kMetadataVersion5, kind, writer.kSlot, body_bytes});
  add_header(writer, message[2]);
  writer.Finish();
  const uint32_t prefix[] = {kMessageMarker, static_cast<uint32_t>(out.size() - start - kMessagePrefixBytes)};
  std::memcpy(&out[start], prefix, sizeof prefix);
}

}  // namespace headrace::encoder
