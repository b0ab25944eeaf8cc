#include "lake/ingest/kept_sets.h"

#include <map>

#include <absl/strings/ascii.h>
#include <arrow/array.h>
#include <arrow/builder.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/keyed_table.h"
#include "columnar/names.h"
#include "lake/sort/gather.h"

namespace headrace::lake {
namespace {

absl::StatusOr<std::string> KeptSetOf(const WritePlan& plan, const std::map<std::string, int64_t>& ids,
                                      std::string_view list) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> names, ParseKeptNames(list));
  std::string set = plan.kept_by_all;
  for (const std::string& name : names) {
    const auto id = ids.find(absl::AsciiStrToLower(name));
    // A column that has only had NULLs so far is not added to the table, and has nothing to keep.
    if (id == ids.end() && IndexOfField(plan.decoder.schema()->fields(), name) >= 0) continue;
    if (id == ids.end()) return MissingColumnError("column " + Quoted(name));
    if (plan.key->Uses(id->second))
      return RefusedError(Quoted(name) + " is a key or sequence column, which every row must give");
    AddToKeptSet(id->second, set);
  }
  return set;
}

}  // namespace

absl::StatusOr<std::shared_ptr<arrow::BinaryArray>> ReadKeptSets(const WritePlan& plan, const Piece& piece) {
  const int column = static_cast<int>(plan.columns.size()) + 1;
  HEADRACE_ASSIGN_OR_RETURN(
      const ArrayPtr converted,
      plan.conversion.Apply(*piece.batch, column, piece.offset, piece.count, piece.rows_before));
  const auto& lists = static_cast<const arrow::StringArray&>(*converted);
  std::map<std::string, int64_t> ids;
  for (const Column& each : plan.columns) ids.emplace(absl::AsciiStrToLower(each.name), each.id);

  std::map<std::string_view, std::string> known = {{"", plan.kept_by_all}};  // Few lists are different.
  arrow::BinaryBuilder sets;
  for (int64_t row = 0; row < piece.count; ++row) {
    const auto [set, is_new] = known.try_emplace(lists.IsNull(row) ? "" : lists.GetView(row));
    if (is_new) {
      const absl::StatusOr<std::string> parsed = KeptSetOf(plan, ids, set->first);
      if (!parsed.ok()) return Annotate(parsed.status(), PlaceOfValue(piece.rows_before + row, kKeepColumn));
      set->second = *parsed;
    }
    HEADRACE_RETURN_IF_ERROR(FromArrow(sets.Append(set->second)));
  }
  std::shared_ptr<arrow::BinaryArray> result;
  HEADRACE_RETURN_IF_ERROR(FromArrow(sets.Finish(&result)));
  return result;
}

absl::StatusOr<ArrayPtr> NamesOfKeptSets(const Columns& columns, const arrow::BinaryArray& sets) {
  arrow::StringBuilder lists;
  for (const std::optional<std::string_view> set : sets) {
    std::string list;
    for (const Column& column : columns) {
      if (KeptSetHas(set.value_or(""), column.id)) AddKeptName(column.name, list);
    }
    HEADRACE_RETURN_IF_ERROR(FromArrow(lists.Append(list)));
  }
  return FromArrow(lists.Finish());
}

absl::StatusOr<ArrayPtr> WithDefaultsWhereKept(const WritePlan& plan, const Piece& piece, int column,
                                               ArrayPtr values) {
  const Column& target = plan.columns[column];
  std::vector<Pick> picks(piece.count);
  bool differs = false;
  for (uint32_t row = 0; row < piece.count; ++row) {
    const bool keeps = RowKeeps(plan, piece, row, target);
    picks[row] = keeps ? Pick{1, 0} : Pick{0, row};
    differs |= keeps && (target.default_value || values->IsValid(row));
  }
  if (!differs) return values;

  const arrow::Schema nothing(arrow::FieldVector{});
  HEADRACE_ASSIGN_OR_RETURN(const Conversion fill,
                            Conversion::Make(nothing, arrow::Schema({plan.target->field(column)}), {}));
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr default_value, fill.Apply(*piece.batch, 0, 0, 1, 0));
  HEADRACE_ASSIGN_OR_RETURN(const auto mixed, GatherArrays({values->data(), default_value->data()}, picks));
  return arrow::MakeArray(mixed);
}

}  // namespace headrace::lake
