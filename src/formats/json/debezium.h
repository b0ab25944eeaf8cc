// Debezium's change events, as its JSON converter writes them: wrapped in `before`, `after` and `op`, or
// flattened.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "formats/json/shredder.h"

namespace headrace::formats {

struct DebeziumEvent {
  std::string_view
      row;  // Part of the event's text. Empty if the event changes no row, as a tombstone does not.
  bool deletes = false;
};

// Text that is not a JSON object comes back as the row, for its reader to refuse. An error is for an event
// that cannot be applied, nor left out.
absl::StatusOr<DebeziumEvent> ReadDebeziumEvent(JsonShredder& shredder, std::string_view json);

// Whether the row has what Debezium sends in place of a large value that an update has left unchanged.
bool HasUnavailableValue(std::string_view row);
inline constexpr char kUnavailableValue[] =
    "has Debezium's marker for an unchanged value, which is not data; set REPLICA IDENTITY FULL on the "
    "source table";

// The text to parse in place of a value that Debezium encodes in its own way. Unset for any other. `kind` is
// a JsonKind.
absl::StatusOr<std::optional<std::string>> RespellDebeziumValue(std::string_view text, uint8_t kind,
                                                                const arrow::DataType& type);

}  // namespace headrace::formats
