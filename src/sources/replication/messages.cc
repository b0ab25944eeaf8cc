#include "sources/replication/messages.h"

#include <absl/strings/str_cat.h>

#include "base/text.h"
#include "sources/replication/big_endian.h"

namespace headrace::replication {
namespace {

// The fields after the message's kind.
FieldReader FieldsOf(std::string_view message) {
  FieldReader fields(message);
  fields.Bytes(1);
  return fields;
}

void ReadRow(FieldReader& fields, std::vector<Cell>& row) {
  const auto count = fields.Number<uint16_t>();
  for (size_t i = 0; i < count && fields.ok(); ++i) {
    Cell& cell = row.emplace_back(Cell{Cell::Kind{fields.Number<char>()}});
    if (cell.kind == Cell::Kind::kText) {
      cell.text = fields.Bytes(fields.Number<uint32_t>());
    } else if (cell.kind != Cell::Kind::kNull && cell.kind != Cell::Kind::kUnchanged) {
      fields.Fail();
    }
  }
}

}  // namespace

absl::StatusOr<Moment> DecodeBegin(std::string_view message) {
  FieldReader fields = FieldsOf(message);
  const Moment commit = {fields.Number<Lsn>(), fields.Number<int64_t>()};
  fields.Number<uint32_t>();  // The transaction's id.
  if (!fields.is_done()) return MalformedMessage(message);
  return commit;
}

absl::StatusOr<Moment> DecodeCommit(std::string_view message) {
  FieldReader fields = FieldsOf(message);
  fields.Bytes(1 + sizeof(Lsn));  // Flags, and the LSN that the Begin gave.
  const Moment end = {fields.Number<Lsn>(), fields.Number<int64_t>()};
  if (!fields.is_done()) return MalformedMessage(message);
  return end;
}

absl::StatusOr<Keepalive> DecodeKeepalive(std::string_view message) {
  FieldReader fields = FieldsOf(message);
  const Keepalive keepalive = {{fields.Number<Lsn>(), fields.Number<int64_t>()}, fields.Number<char>() != 0};
  if (!fields.is_done()) return MalformedMessage(message);
  return keepalive;
}

absl::StatusOr<Relation> DecodeRelation(std::string_view message) {
  FieldReader fields = FieldsOf(message);
  Relation relation = {.oid = fields.Number<Oid>()};
  fields.Name();  // Its schema.
  fields.Name();  // Its name.
  relation.logs_whole_rows = fields.Number<char>() == 'f';
  const auto count = fields.Number<uint16_t>();
  for (size_t i = 0; i < count && fields.ok(); ++i) {
    const bool is_in_identity = (fields.Number<uint8_t>() & 1) != 0;
    relation.columns.push_back(
        {std::string(fields.Name()), fields.Number<Oid>(), fields.Number<int32_t>(), is_in_identity});
  }
  if (!fields.is_done()) return MalformedMessage(message);
  return relation;
}

absl::StatusOr<std::vector<Oid>> DecodeTruncate(std::string_view message) {
  FieldReader fields = FieldsOf(message);
  const auto count = fields.Number<uint32_t>();
  fields.Bytes(1);  // CASCADE and RESTART IDENTITY. The list already has the tables that it cascaded to.
  std::vector<Oid> tables;
  for (size_t i = 0; i < count && fields.ok(); ++i) tables.push_back(fields.Number<Oid>());
  if (!fields.is_done()) return MalformedMessage(message);
  return tables;
}

absl::Status DecodeChange(std::string_view message, Change& change) {
  FieldReader fields = FieldsOf(message);
  change.kind = KindOf(message);
  change.table = fields.Number<Oid>();
  change.old_row.clear();
  change.new_row.clear();
  // A row is marked K if it is the old key, O if it is the whole old row, and N if it is the new one.
  const bool has_old_row = fields.rest().starts_with('K') || fields.rest().starts_with('O');
  if (has_old_row ? change.kind == MessageKind::kInsert : change.kind == MessageKind::kDelete) fields.Fail();
  if (has_old_row) {
    fields.Bytes(1);
    ReadRow(fields, change.old_row);
  }
  if (change.kind != MessageKind::kDelete) {
    if (fields.Number<char>() != 'N') fields.Fail();
    ReadRow(fields, change.new_row);
  }
  return fields.is_done() ? absl::OkStatus() : MalformedMessage(message);
}

Oid TableOf(std::string_view message) { return FieldsOf(message).Number<Oid>(); }

uint32_t TransactionIdOf(std::string_view begin) {
  FieldReader fields = FieldsOf(begin);
  fields.Bytes(sizeof(Lsn) + sizeof(int64_t));
  return fields.Number<uint32_t>();
}

absl::Status MalformedMessage(std::string_view message) {
  return absl::DataLossError(absl::StrCat("the source sent a malformed or unexpected message, of kind ",
                                          Quoted(message.substr(0, 1)), " and ", message.size(), " bytes"));
}

}  // namespace headrace::replication
