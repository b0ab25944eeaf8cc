#include "sources/replication/table_plan.h"

#include <algorithm>
#include <span>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/text.h"
#include "columnar/keyed_table.h"

namespace headrace::replication {
namespace {

FactsDigest DigestOf(std::span<const Fact> facts) {
  std::string text;
  for (const Fact& fact : facts) absl::StrAppend(&text, fact.text.size(), " ", fact.text);
  return {facts.size(), HashOf(text)};
}

bool HasOnlyGainedHarmless(std::span<const Fact> facts, const FactsDigest& before) {
  return before.count <= facts.size() && DigestOf(facts.first(before.count)) == before &&
         std::ranges::all_of(facts.subspan(before.count), &Fact::is_harmless_if_new);
}

void ChooseTypes(const std::set<int>& text_columns, SourceTable& table) {
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    SourceColumn& column = table.columns[i];
    const arrow::DataType& type = *column.type.type;
    const bool can_be_key = type.id() != arrow::Type::LIST && ExtensionName(type) != kJsonExtension;
    if (text_columns.contains(column.number) || (!can_be_key && std::ranges::count(table.key, i) > 0))
      column.type = ColumnType::AsText();
  }
}

uint64_t IdentityOf(const SourceTable& table) {
  return HashOf(absl::StrCat(table.oid, ",", absl::StrJoin(table.key, " "), ",", table.key_constraint, ",",
                             table.membership, ",", table.row_filter));
}

TableMark MarkOf(const SourceTable& table) {
  std::string layout = absl::StrJoin(table.key, " ");
  for (const SourceColumn& column : table.columns)
    absl::StrAppend(&layout, ",", SqlIdentifier(column.name), SqlTypeName(*column.type.type));
  return {.identity = IdentityOf(table),
          .layout = HashOf(layout),
          .storage = HashOf(table.storage),
          .column_versions = HashOf(table.column_versions),
          .columns = DigestOf(table.column_facts),
          .types = DigestOf(table.type_facts),
          .partitions = DigestOf(table.partition_facts)};
}

// Empty if the stream's changes can bring the stored rows up to date.
std::string ReasonToCopy(const SourceTable& table, const TableMark& before, const TableMark& now) {
  if (!HasOnlyGainedHarmless(table.column_facts, before.columns)) return "its columns have changed";
  if (now.identity != before.identity) return "it was replaced, or its key or its publication has changed";
  if (now.text_columns != before.text_columns) return "a column becomes text";
  if (!HasOnlyGainedHarmless(table.type_facts, before.types)) return "a type that it uses has changed";
  if (!HasOnlyGainedHarmless(table.partition_facts, before.partitions))
    return "a partition was attached, detached, truncated or rewritten";
  if (now.storage != before.storage && now.column_versions != before.column_versions)
    return "ALTER TABLE may have rewritten its values";
  return "";
}

}  // namespace

absl::StatusOr<TablePlan> TablePlan::Make(SourceTable table, const State& state,
                                          std::optional<TableMark> stored,
                                          const std::set<int>& more_text_columns) {
  const bool has_same_beginning = stored && stored->state_id == state.id;
  const auto listed = state.tables.find(State::KeyOf(table.lake_name));
  if (stored && listed != state.tables.end() && (!has_same_beginning || stored->commits != listed->second)) {
    return absl::FailedPreconditionError(
        "the lake's table " + Quoted(table.lake_name) +
        " has been restored to another time than the rest; drop it, and it is copied again");
  }

  std::set<int> text_columns = more_text_columns;
  // A column stays text only while the table and its columns are the same. Otherwise the stored number might
  // now mean another column.
  if (has_same_beginning && IdentityOf(table) == stored->identity &&
      HasOnlyGainedHarmless(table.column_facts, stored->columns)) {
    text_columns.insert(stored->text_columns.begin(), stored->text_columns.end());
  }
  ChooseTypes(text_columns, table);
  TablePlan plan = {.table = std::move(table), .stored = std::move(stored)};
  plan.mark = MarkOf(plan.table);
  plan.mark.state_id = state.id;
  plan.mark.text_columns = std::move(text_columns);
  if (!has_same_beginning) {
    plan.copy_reason = "it is new to the replication";
    return plan;
  }
  plan.mark.commits = plan.stored->commits;
  plan.mark.lsn = plan.stored->lsn;
  const bool was_left_out = state.is_following && listed == state.tables.end();
  plan.copy_reason =
      was_left_out ? "it was left out for a while" : ReasonToCopy(plan.table, *plan.stored, plan.mark);
  return plan;
}

std::shared_ptr<arrow::Schema> TablePlan::Schema() const {
  arrow::FieldVector fields;
  for (const SourceColumn& column : table.columns)
    fields.push_back(arrow::field(column.name, column.type.type));
  if (has_operation_column()) fields.push_back(arrow::field(kOperationColumn, arrow::boolean()));
  if (has_keep_column()) fields.push_back(arrow::field(kKeepColumn, arrow::utf8()));
  return arrow::schema(std::move(fields));
}

}  // namespace headrace::replication
