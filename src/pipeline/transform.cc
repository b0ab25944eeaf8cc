#include "pipeline/transform.h"

#include <algorithm>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/compute/api_vector.h>
#include <arrow/datum.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/keyed_table.h"
#include "columnar/names.h"
#include "columnar/plain_type.h"
#include "io/digest.h"
#include "types/exact_cast.h"

namespace headrace::pipeline {
namespace {

constexpr size_t kMaxDerivedColumns = 1000;

bool HasName(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::any_of(names,
                             [&](const std::string& each) { return absl::EqualsIgnoreCase(each, name); });
}

// The place of the field with this name, or that after the last.
size_t PlaceOf(const arrow::FieldVector& fields, const std::string& name) {
  const int index = IndexOfField(fields, name);
  return index < 0 ? fields.size() : index;
}

std::string DerivedPlace(const std::string& name) { return "the derived column " + Quoted(name); }

}  // namespace

absl::StatusOr<TransformPlan> TransformPlan::Make(RowTransform transform, expr::Options options) {
  if (transform.derive.size() > kMaxDerivedColumns)
    return RefusedError(
        absl::StrCat("there are more derived columns than the limit of ", kMaxDerivedColumns));
  TransformPlan plan;
  std::vector<std::string> derived;
  const auto note_uses = [&](const expr::Syntax& syntax) {
    for (const std::string& name : expr::ColumnsIn(syntax)) {
      if (!HasName(derived, name) && !HasName(plan.used_, name)) plan.used_.push_back(name);
    }
  };
  for (const auto& [name, text] : transform.derive) {
    HEADRACE_RETURN_IF_ERROR(CheckName("derived column", name));
    if (HasName(derived, name)) return RefusedError(DerivedPlace(name) + " is given twice");
    const absl::StatusOr<expr::Syntax> syntax = expr::Parse(text, options.dialect);
    if (!syntax.ok()) return Annotate(syntax.status(), DerivedPlace(name));
    note_uses(*syntax);
    derived.push_back(name);
  }
  if (!transform.where.empty()) {
    const absl::StatusOr<expr::Syntax> syntax = expr::Parse(transform.where, options.dialect);
    if (!syntax.ok()) return Annotate(syntax.status(), "the filter");
    note_uses(*syntax);
    const std::vector<std::string> names = expr::ColumnsIn(*syntax);
    for (size_t i = 0; i < derived.size(); ++i) {
      if (HasName(names, derived[i])) plan.derived_before_filter_ = i + 1;
    }
  }
  plan.transform_ = std::move(transform);
  plan.options_ = options;
  return plan;
}

bool TransformPlan::Uses(const std::string& column) const { return HasName(used_, column); }

bool TransformPlan::Derives(const std::string& column) const {
  return std::ranges::any_of(transform_.derive,
                             [&](const auto& each) { return absl::EqualsIgnoreCase(each.first, column); });
}

bool TransformPlan::Excludes(const std::string& column) const { return HasName(transform_.exclude, column); }

std::vector<std::string> TransformPlan::NeededColumns() const {
  std::vector<std::string> names = used_;
  std::ranges::copy_if(transform_.exclude, std::back_inserter(names),
                       [&](const std::string& name) { return !Derives(name); });
  return names;
}

std::shared_ptr<arrow::Schema> TransformPlan::TableForInput(const arrow::Schema& table) const {
  arrow::FieldVector fields;
  for (const std::shared_ptr<arrow::Field>& field : table.fields()) {
    // Any value fits a column of text. So that keeps its type, which is steadier than a guess.
    const bool is_replaced = Derives(field->name()) || Excludes(field->name());
    if (!is_replaced || field->type()->id() == arrow::Type::STRING)
      fields.push_back(field->WithNullable(true));
  }
  return arrow::schema(std::move(fields), table.metadata());
}

std::string TransformPlan::Digest() const {
  if (transform_.empty()) return "";
  io::Digest digest;
  digest.AddField(transform_.where);
  for (const auto& [name, text] : transform_.derive)
    digest.AddField(absl::StrCat(name.size(), " ", name, text));
  for (const std::string& name : transform_.exclude) digest.AddField("-" + name);
  return digest.Hex();
}

// The working columns of one batch, from which rows go as they turn out bad or are filtered.
class Transform::Work {
 public:
  explicit Work(formats::ParsedRows& rows)
      : rows_(rows), columns_(rows.batch->columns()), numbers_(rows.batch->num_rows()) {
    // A fault's row counts the rows that the decoder has left out too.
    auto bad = rows.bad_rows.begin();
    size_t next = 0;
    for (size_t& number : numbers_) {
      for (; bad != rows.bad_rows.end() && bad->row == next; ++bad) ++next;
      number = next++;
    }
  }

  void Untype(size_t place) { columns_[place] = std::make_shared<arrow::NullArray>(size()); }

  absl::Status Derive(const Derived& derived) {
    std::vector<expr::Fault> faults;
    HEADRACE_ASSIGN_OR_RETURN(ArrayPtr values, derived.expression.Evaluate(columns_, size(), faults));
    if (derived.place == columns_.size()) columns_.emplace_back();
    columns_[derived.place] = std::move(values);
    return Reject(derived.name, faults);
  }

  absl::Status Filter(const expr::Expression& condition) {
    std::vector<expr::Fault> faults;
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr meets, condition.Evaluate(columns_, size(), faults));
    for (const expr::Fault& fault : faults)
      rows_.bad_rows.push_back({.row = numbers_[fault.row], .cause = "the filter: " + fault.cause});
    const size_t good_rows = numbers_.size() - faults.size();
    HEADRACE_RETURN_IF_ERROR(Keep(static_cast<const arrow::BooleanArray&>(*meets)));
    rows_.unselected += good_rows - numbers_.size();
    return absl::OkStatus();
  }

  // Gives a column the type of `field` without changing a value, and checks its NOT NULL.
  absl::Status Fit(size_t place, const arrow::Field& field, bool truncate_times) {
    std::vector<expr::Fault> faults;
    if (const ArrayPtr values = columns_[place]; !values->type()->Equals(*field.type())) {
      if (values->type_id() == arrow::Type::NA) {
        HEADRACE_ASSIGN_OR_RETURN(columns_[place], FromArrow(arrow::MakeArrayOfNull(field.type(), size())));
      } else if (const arrow::Result<ArrayPtr> cast = CastExactly(values, field.type(), truncate_times);
                 cast.ok()) {
        columns_[place] = *cast;
      } else {
        for (int64_t row = 0; row < size(); ++row) {
          const arrow::Status one = CastExactly(values->Slice(row, 1), field.type(), truncate_times).status();
          if (!one.ok()) faults.push_back({row, one.message()});
        }
        if (faults.empty()) return FromArrow(cast.status());
        HEADRACE_RETURN_IF_ERROR(Reject(field.name(), faults));
        return Fit(place, field, truncate_times);
      }
    }
    const arrow::Array& values = *columns_[place];
    for (int64_t row = 0; !field.nullable() && values.null_count() > 0 && row < size(); ++row) {
      if (values.IsNull(row)) faults.push_back({row, "it is NULL, but the column is NOT NULL"});
    }
    return Reject(field.name(), faults);
  }

  void Finish(const std::shared_ptr<arrow::Schema>& schema, const std::vector<size_t>& places) {
    arrow::ArrayVector output;
    for (const size_t place : places) output.push_back(columns_[place]);
    rows_.batch = arrow::RecordBatch::Make(schema, size(), std::move(output));
    std::ranges::sort(rows_.bad_rows, {}, &formats::RowFault::row);
  }

 private:
  int64_t size() const { return std::ssize(numbers_); }

  absl::Status Reject(const std::string& column, const std::vector<expr::Fault>& faults) {
    if (faults.empty()) return absl::OkStatus();
    std::vector<bool> is_good(numbers_.size(), true);
    for (const expr::Fault& fault : faults) {
      rows_.bad_rows.push_back({.row = numbers_[fault.row], .column = column, .cause = fault.cause});
      is_good[fault.row] = false;
    }
    arrow::BooleanBuilder builder;
    std::shared_ptr<arrow::BooleanArray> kept;
    HEADRACE_RETURN_IF_ERROR(FromArrow(builder.AppendValues(is_good)));
    HEADRACE_RETURN_IF_ERROR(FromArrow(builder.Finish(&kept)));
    return Keep(*kept);
  }

  absl::Status Keep(const arrow::BooleanArray& kept) {
    if (kept.true_count() == size()) return absl::OkStatus();
    size_t count = 0;
    for (int64_t row = 0; row < size(); ++row) {
      numbers_[count] = numbers_[row];
      count += kept.IsValid(row) && kept.Value(row) ? 1 : 0;
    }
    numbers_.resize(count);
    for (ArrayPtr& column : columns_) {
      HEADRACE_ASSIGN_OR_RETURN(const arrow::Datum filtered, FromArrow(arrow::compute::Filter(column, kept)));
      column = filtered.make_array();
    }
    return absl::OkStatus();
  }

  formats::ParsedRows& rows_;
  arrow::ArrayVector columns_;
  std::vector<size_t> numbers_;  // For each row that is left, its RowFault::row.
};

absl::StatusOr<std::shared_ptr<const Transform>> Transform::Make(const TransformPlan& plan,
                                                                 const arrow::Schema& input,
                                                                 const Target& target) {
  auto transform = std::make_shared<Transform>();
  const RowTransform& wanted = plan.transform_;
  arrow::FieldVector working = input.fields();
  for (const std::string& name : target.untyped) {
    const size_t place = transform->untyped_.emplace_back(PlaceOf(working, name));
    working[place] = working[place]->WithType(arrow::null());
  }
  transform->derived_before_filter_ = plan.derived_before_filter_;
  for (size_t i = 0;; ++i) {
    if (i == plan.derived_before_filter_ && !wanted.where.empty()) {
      const auto filter =
          expr::Expression::BindCondition(wanted.where, arrow::Schema(working), plan.options_);
      if (!filter.ok()) return Annotate(filter.status(), "the filter");
      transform->filter_ = *filter;
    }
    if (i == wanted.derive.size()) break;
    const auto& [name, text] = wanted.derive[i];
    const auto expression = expr::Expression::Bind(text, arrow::Schema(working), plan.options_);
    if (!expression.ok()) return Annotate(expression.status(), DerivedPlace(name));
    const size_t place = PlaceOf(working, name);
    working.resize(std::max(working.size(), place + 1));
    working[place] = arrow::field(name, expression->type());
    transform->derived_.push_back({name, *expression, place});
  }
  HEADRACE_RETURN_IF_ERROR(transform->ChooseOutput(plan, working, target));
  return transform;
}

absl::Status Transform::ChooseOutput(const TransformPlan& plan, const arrow::FieldVector& working,
                                     const Target& target) {
  // A mistyped name would otherwise load the very column that was to be kept out.
  for (const std::string& name : plan.transform_.exclude) {
    if (PlaceOf(working, name) == working.size() && !HasName(target.skipped, name))
      return RefusedError("there is no column " + Quoted(name) + " to exclude");
  }
  const arrow::FieldVector known = target.table != nullptr ? target.table->fields() : arrow::FieldVector();
  const bool adds_columns = target.table == nullptr || target.on_new_column == OnNewColumn::kAdd;
  truncate_times_ = TableOption(target.table, kTimePrecisionKey) == "truncate";
  arrow::FieldVector output;
  for (size_t place = 0; place < working.size(); ++place) {
    std::shared_ptr<arrow::Field> field = working[place];
    const std::string name = field->name();
    if (plan.Excludes(name)) continue;
    if (const size_t in_table = PlaceOf(known, name); in_table < known.size()) {
      // What cannot be checked row by row here is left to the sink.
      const TypePtr& type = known[in_table]->type();
      const bool is_cast =
          plan.Derives(name) && (field->type()->id() == arrow::Type::NA || CanCast(*field->type(), *type));
      if (is_cast) field = field->WithType(type);
      field = field->WithNullable(known[in_table]->nullable());
    } else if (!adds_columns && !IsMarkerColumn(name, target.table)) {
      if (target.on_new_column == OnNewColumn::kIgnore && !plan.Derives(name)) continue;
      return RefusedError(absl::StrCat(
          "the table has no column ", Quoted(name),
          plan.Uses(name) ? " (to use it only in expressions, pass --exclude)" : formats::kNewColumnHint));
    }
    output.push_back(std::move(field));
    places_.push_back(place);
  }
  if (output.empty()) return RefusedError("no column is left to load");
  schema_ = arrow::schema(std::move(output));
  return absl::OkStatus();
}

absl::Status Transform::Apply(formats::ParsedRows& rows) const {
  if (!rows.batch) return absl::OkStatus();
  Work work(rows);
  for (const size_t place : untyped_) work.Untype(place);
  for (size_t i = 0; i <= derived_.size(); ++i) {
    if (i == derived_before_filter_ && filter_) HEADRACE_RETURN_IF_ERROR(work.Filter(*filter_));
    if (i < derived_.size()) HEADRACE_RETURN_IF_ERROR(work.Derive(derived_[i]));
  }
  for (int i = 0; i < schema_->num_fields(); ++i)
    HEADRACE_RETURN_IF_ERROR(work.Fit(places_[i], *schema_->field(i), truncate_times_));
  work.Finish(schema_, places_);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Transform::ApplyToAll(
    std::shared_ptr<arrow::RecordBatch> rows, uint64_t rows_before) const {
  // Expressions follow offsets, which nobody has checked yet.
  HEADRACE_RETURN_IF_ERROR(FromArrow(rows->ValidateFull()));
  formats::ParsedRows parsed = {std::move(rows)};
  HEADRACE_RETURN_IF_ERROR(Apply(parsed));
  if (parsed.bad_rows.empty()) return parsed.batch;
  const formats::RowFault& bad = parsed.bad_rows[0];
  return RefusedError(
      absl::StrCat("row ", rows_before + bad.row + 1, bad.column.empty() ? ": " : ", ", bad.Describe()));
}

absl::StatusOr<std::pair<std::string, std::string>> ParseDerivation(std::string_view text) {
  std::string_view rest = absl::StripLeadingAsciiWhitespace(text);
  std::optional<std::string> name = TakeQuotedName(rest);
  const size_t equals = rest.find('=');
  const std::string_view before = absl::StripAsciiWhitespace(rest.substr(0, equals));
  if (equals == std::string_view::npos || name.has_value() != before.empty())
    return RefusedError(Quoted(text) + " is not NAME = EXPRESSION");
  return std::pair(name.value_or(std::string(before)),
                   std::string(absl::StripAsciiWhitespace(rest.substr(equals + 1))));
}

}  // namespace headrace::pipeline
