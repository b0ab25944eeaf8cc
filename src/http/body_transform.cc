#include "http/body_transform.h"

#include <absl/strings/match.h>
#include <arrow/type.h>

#include "base/status.h"
#include "headrace/columnar.h"
#include "pipeline/mapping.h"

namespace headrace::http {

absl::StatusOr<BodyTransform> BodyTransform::Make(const LoadOptions& options, const TableInfo& table,
                                                  const arrow::FieldVector& typed) {
  const expr::Options dialect = {expr::Dialect::kStreamLoad, options.zone};
  HEADRACE_ASSIGN_OR_RETURN(const auto first_plan, pipeline::TransformPlan::Make(options.transform, dialect));
  if (first_plan.Derives(kOperationColumn) && !table.has_key()) return NeedsKeyTable("\"__op\"");
  RowTransform transform = options.transform;
  arrow::FieldVector columns = first_plan.TableForInput(table.schema())->fields();
  // Without the header "columns", CSV has a field for each column of the table that is not computed.
  std::erase_if(columns, [&](const auto& column) { return first_plan.Derives(column->name()); });
  for (const std::string& name : first_plan.NeededColumns()) {
    const auto has_name = [&](const auto& field) {
      return field && absl::EqualsIgnoreCase(field->name(), name);
    };
    const auto is_name = [&](const std::string& field) { return absl::EqualsIgnoreCase(field, name); };
    if (std::ranges::any_of(columns, has_name) || NamesOperation(name)) continue;
    const auto own = std::ranges::find_if(typed, has_name);
    const bool is_key_of_json = options.format == formats::Format::kJson && options.columns.empty();
    if (own == typed.end() && !is_key_of_json && std::ranges::none_of(options.columns, is_name)) continue;
    // As in StarRocks and Doris, a field of text that is not a column's stays text.
    columns.push_back(own != typed.end() ? pipeline::InputColumn(**own, (*own)->name())
                                         : arrow::field(name, arrow::utf8()));
    if (!first_plan.Derives(name)) transform.exclude.push_back(name);
  }
  BodyTransform result;
  result.table_ = &table;
  result.adds_columns_ = table.AddsColumns(options);
  result.table_for_body_ = table.WithColumns(std::move(columns));
  HEADRACE_ASSIGN_OR_RETURN(result.plan_, pipeline::TransformPlan::Make(std::move(transform), dialect));
  return result;
}

absl::StatusOr<BodyColumnsPtr> BodyTransform::AddTo(const BodyColumns& columns) const {
  const pipeline::Transform::Target target = {&table_->schema(),
                                              adds_columns_ ? OnNewColumn::kAdd : OnNewColumn::kFail};
  HEADRACE_ASSIGN_OR_RETURN(const auto transform,
                            pipeline::Transform::Make(plan_, *columns.mapping.schema, target));
  auto result = std::make_shared<BodyColumns>(columns);
  result->mapping.transform = [transform](formats::ParsedRows& rows) { return transform->Apply(rows); };
  const std::shared_ptr<arrow::Schema>& schema = transform->schema();
  HEADRACE_ASSIGN_OR_RETURN(result->encoded,
                            EncodeSchema(*(table_->has_key() ? SchemaWithOperation(*schema) : schema)));
  return result;
}

}  // namespace headrace::http
