#include "expr/expression.h"

#include <numeric>

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/utf8.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "expr/binder.h"
#include "headrace/load.h"

namespace headrace::expr {
namespace {

// Rows are evaluated this many at a time, so that their values stay in the processor's cache.
constexpr int64_t kRowsAtOnce = 1024;
// The text that one batch may make, with all steps counted: this much, and so many times its inputs.
constexpr size_t kLeastTextBytes = size_t{64} << 20;
constexpr size_t kTextBytesPerInputByte = 16;

// The input's values, without dictionaries, views or other encodings.
absl::StatusOr<ArrayPtr> ReadInput(const Input& input, const std::shared_ptr<arrow::Field>& plain,
                                   ArrayPtr values) {
  if (!values->type()->Equals(*plain->type())) {
    const auto batch = arrow::RecordBatch::Make(arrow::schema({plain->WithType(values->type())}),
                                                values->length(), {values});
    HEADRACE_ASSIGN_OR_RETURN(const Conversion conversion,
                              Conversion::Make(*batch->schema(), arrow::Schema({plain}), {}));
    HEADRACE_ASSIGN_OR_RETURN(values, conversion.Apply(*batch, 0, 0, values->length(), 0));
  }
  for (const int field : input.fields) {
    HEADRACE_ASSIGN_OR_RETURN(
        values, FromArrow(static_cast<const arrow::StructArray&>(*values).GetFlattenedField(field)));
  }
  return values;
}

}  // namespace

struct Expression::Bound {
  std::string text;
  BoundTree tree;
};

absl::StatusOr<Expression> Expression::Make(std::string_view text, const arrow::Schema& columns,
                                            const Options& options, bool is_condition) {
  arrow::util::InitializeUTF8();
  if (!arrow::util::ValidateUTF8(text))
    return RefusedError("the expression " + Quoted(text) + " is not UTF-8");
  HEADRACE_ASSIGN_OR_RETURN(BoundTree tree, BindTree(text, columns, options, is_condition));
  Expression expression;
  expression.bound_ = std::make_shared<const Bound>(Bound{std::string(text), std::move(tree)});
  return expression;
}

absl::StatusOr<Expression> Expression::Bind(std::string_view text, const arrow::Schema& columns,
                                            const Options& options) {
  return Make(text, columns, options, /*is_condition=*/false);
}

absl::StatusOr<Expression> Expression::BindCondition(std::string_view text, const arrow::Schema& columns,
                                                     const Options& options) {
  return Make(text, columns, options, /*is_condition=*/true);
}

const std::string& Expression::text() const { return bound_->text; }

const TypePtr& Expression::type() const { return bound_->tree.root->type; }

const std::vector<Input>& Expression::inputs() const { return bound_->tree.inputs; }

absl::StatusOr<ArrayPtr> Expression::Evaluate(std::span<const ArrayPtr> columns, int64_t count,
                                              std::vector<Fault>& faults) const {
  const BoundTree& tree = bound_->tree;
  arrow::ArrayVector arrays;
  size_t text_limit = kLeastTextBytes;
  for (size_t i = 0; i < tree.inputs.size(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(arrays.emplace_back(), ReadInput(tree.inputs[i], tree.input_columns[i],
                                                               columns[tree.inputs[i].column]));
    text_limit += kTextBytesPerInputByte * arrow::util::TotalBufferSize(*arrays.back());
  }
  if (tree.root->input) return arrays[*tree.root->input];

  HEADRACE_ASSIGN_OR_RETURN(const auto builder,
                            FromArrow(arrow::MakeBuilder(StorageOf(*type()).GetSharedPtr())));
  HEADRACE_RETURN_IF_ERROR(FromArrow(builder->Reserve(count)));
  std::vector<uint32_t> rows(std::min(count, kRowsAtOnce));
  std::iota(rows.begin(), rows.end(), 0);
  const bool gives_text = FormOf(*type()) == Form::kBytes;
  size_t text_bytes = 0;
  for (int64_t first = 0; first < count; first += kRowsAtOnce) {
    rows.resize(std::min(count - first, kRowsAtOnce));
    Evaluation evaluation(arrays, first, rows.size(), text_limit - text_bytes);
    Values values = evaluation.Evaluate(*tree.root, rows);
    for (const auto& [row, failure] : evaluation.failures()) {
      values.valid[row] = 0;
      faults.push_back({first + row, WithPlace(failure.cause, text(), failure.position)});
    }
    for (size_t row = 0; gives_text && row < rows.size(); ++row)
      text_bytes += values.valid[row] != 0 ? values.cells[row].As<std::string_view>().size() : 0;
    if (evaluation.is_out_of_room() || text_bytes > text_limit) {
      return RefusedError("the expression " + Quoted(text(), 60) +
                          " makes more text for one batch of rows than the limit of " + ByteSize(text_limit));
    }
    HEADRACE_RETURN_IF_ERROR(FromArrow(AppendCells(values, *builder)));
  }
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr stored, FromArrow(builder->Finish()));
  return type()->id() == arrow::Type::EXTENSION ? FromArrow(stored->View(type())) : stored;
}

Verdict Expression::Judge(std::span<const Range> ranges) const {
  return JudgeTree(*bound_->tree.root, ranges);
}

}  // namespace headrace::expr
