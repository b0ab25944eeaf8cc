// COPY as an operator of its own. DuckDB's hooks for a file format cannot park a task, and do not show its
// batch index.
#include <duckdb/execution/operator/projection/physical_projection.hpp>
#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/function/copy_function.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/parser/statement/copy_statement.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/operator/logical_extension_operator.hpp>

#include <arrow/c/bridge.h>
#include <arrow/type.h>

#include "errors.h"
#include "functions.h"
#include "outgoing.h"
#include "types.h"
#include "versions.h"

namespace headrace::duck {
namespace {

// Keeps a connection's load until its query ends. Only then does DuckDB tell why a query has failed.
class RunningCopy final : public duckdb::ClientContextState {
 public:
  // The first call comes while a COPY is planned, so before it runs.
  static RunningCopy& Of(duckdb::ClientContext& context) {
    return *context.registered_state->GetOrCreate<RunningCopy>("headrace_copy", context);
  }

  explicit RunningCopy(duckdb::ClientContext& context) { QueryBegin(context); }

  Outgoing& Start(duckdb::ClientContext& context, const CopyOptions& options, const ArrowEncoder& encoder) {
    return loads_.emplace_back(context, options, encoder, references_before_);
  }

  void QueryBegin(duckdb::ClientContext& context) override {
    references_before_ = PythonWaiter::CountReferences(context);
  }

  using ClientContextState::QueryEnd;
  void QueryEnd(duckdb::ClientContext& /*context*/, duckdb::optional_ptr<duckdb::ErrorData> error) override {
    const bool has_cause = error && error->HasError();
    for (Outgoing& load : loads_)
      load.Abort(has_cause ? StatusOf(*error) : absl::CancelledError("the query was closed before its end"));
    loads_.clear();
  }

 private:
  long references_before_ = 0;
  std::deque<Outgoing> loads_;
};

class PhysicalSend final : public duckdb::PhysicalOperator {
 public:
  PhysicalSend(duckdb::PhysicalPlan& plan, CopyOptions options, ArrowEncoder encoder)
      : PhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, {duckdb::LogicalType::BIGINT}, 1),
        options_(std::move(options)),
        encoder_(std::move(encoder)) {}

  std::string GetName() const override { return "HEADRACE_SEND"; }

  duckdb::InsertionOrderPreservingMap<std::string> ParamsToString() const override {
    constexpr const char* kOrders[] = {"parallel", "serial", "unordered"};
    duckdb::InsertionOrderPreservingMap<std::string> shown;
    shown["Table"] = options_.spec.table;
    shown["Order"] = kOrders[static_cast<int>(order())];
    return shown;
  }

  bool IsSink() const override { return true; }
  bool ParallelSink() const override { return order() != Order::kSerial; }
  bool SinkOrderDependent() const override { return order() != Order::kUnordered; }
  duckdb::OperatorPartitionInfo RequiredPartitionInfo() const override {
    return duckdb::OperatorPartitionInfo(/*batch_index=*/order() == Order::kParallel);
  }

  duckdb::unique_ptr<duckdb::GlobalSinkState> GetGlobalSinkState(
      duckdb::ClientContext& context) const override {
    return duckdb::make_uniq<QueryState>(RunningCopy::Of(context).Start(context, options_, encoder_));
  }

  duckdb::unique_ptr<duckdb::LocalSinkState> GetLocalSinkState(
      duckdb::ExecutionContext& /*context*/) const override {
    return duckdb::make_uniq<TaskState>(load(), children[0].get().GetTypes());
  }

  duckdb::SinkResultType Sink(duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& rows,
                              duckdb::OperatorSinkInput& input) const override {
    auto& task = static_cast<TaskState&>(input.local_state);
    const auto send = [&](const Waker& waker) {
      return task.sender.TrySend(rows, task.partition_info, waker);
    };
    using enum duckdb::SinkResultType;
    return load().parked().TryOrPark(input.interrupt_state, send) ? NEED_MORE_INPUT : BLOCKED;
  }

  duckdb::SinkNextBatchType NextBatch(duckdb::ExecutionContext& /*context*/,
                                      duckdb::OperatorSinkNextBatchInput& input) const override {
    auto& task = static_cast<TaskState&>(input.local_state);
    const auto end = [&](const Waker& waker) { return task.sender.TryEndBatch(task.partition_info, waker); };
    using enum duckdb::SinkNextBatchType;
    return load().parked().TryOrPark(input.interrupt_state, end) ? READY : BLOCKED;
  }

  duckdb::SinkCombineResultType Combine(duckdb::ExecutionContext& /*context*/,
                                        duckdb::OperatorSinkCombineInput& input) const override {
    auto& task = static_cast<TaskState&>(input.local_state);
    const auto finish = [&](const Waker& waker) { return task.sender.TryFinish(task.partition_info, waker); };
    using enum duckdb::SinkCombineResultType;
    return load().parked().TryOrPark(input.interrupt_state, finish) ? FINISHED : BLOCKED;
  }

  duckdb::SinkFinalizeType Finalize(duckdb::Pipeline& /*pipeline*/, duckdb::Event& /*event*/,
                                    duckdb::ClientContext& /*context*/,
                                    duckdb::OperatorSinkFinalizeInput& input) const override {
    const auto commit = [&](const Waker& waker) { return load().TryCommit(waker); };
    using enum duckdb::SinkFinalizeType;
    return load().parked().TryOrPark(input.interrupt_state, commit) ? READY : BLOCKED;
  }

  bool IsSource() const override { return true; }

  duckdb::SourceResultType HEADRACE_GET_DATA(duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& result,
                                             duckdb::OperatorSourceInput& /*input*/) const override {
    result.SetCardinality(1);
    result.SetValue(0, 0, duckdb::Value::BIGINT(static_cast<int64_t>(load().rows_added())));
    return duckdb::SourceResultType::FINISHED;
  }

 private:
  struct QueryState final : duckdb::GlobalSinkState {
    explicit QueryState(Outgoing& started) : load(started) {}
    Outgoing& load;
  };

  struct TaskState final : duckdb::LocalSinkState {
    TaskState(Outgoing& load, const duckdb::vector<duckdb::LogicalType>& columns) : sender(load, columns) {}
    TaskSender sender;
  };

  Order order() const { return options_.spec.order; }
  Outgoing& load() const { return static_cast<QueryState&>(*sink_state).load; }

  const CopyOptions options_;
  const ArrowEncoder encoder_;
};

// Its expressions cast the query's columns to their travel types.
class LogicalSend final : public duckdb::LogicalExtensionOperator {
 public:
  LogicalSend(CopyOptions options, ArrowEncoder encoder, duckdb::idx_t table_index)
      : options_(std::move(options)), encoder_(std::move(encoder)), table_index_(table_index) {}

  std::string GetName() const override { return "HEADRACE_SEND"; }
  std::string GetExtensionName() const override { return "headrace"; }
  bool SupportSerialization() const override { return false; }
  duckdb::vector<duckdb::ColumnBinding> GetColumnBindings() override { return {{table_index_, 0}}; }

  duckdb::PhysicalOperator& CreatePlan(duckdb::ClientContext& context,
                                       duckdb::PhysicalPlanGenerator& planner) override {
    using Planner = duckdb::PhysicalPlanGenerator;
    duckdb::PhysicalOperator& query = planner.CreatePlan(*children[0]);
    // DuckDB chooses among its own three ways to insert by the same two questions.
    Order& order = options_.spec.order;
    order = Planner::UseBatchIndex(context, query) ? Order::kParallel : Order::kSerial;
    if (!options_.preserve_order.value_or(Planner::PreserveInsertionOrder(context, query)))
      order = Order::kUnordered;

    duckdb::vector<duckdb::LogicalType> travel_types;
    for (const auto& column : expressions) travel_types.push_back(column->return_type);
    duckdb::PhysicalOperator& cast = planner.Make<duckdb::PhysicalProjection>(
        travel_types, std::move(expressions), query.estimated_cardinality);
    cast.children.push_back(query);
    duckdb::PhysicalOperator& send = planner.Make<PhysicalSend>(options_, encoder_);
    send.children.push_back(cast);
    return send;
  }

 protected:
  void ResolveTypes() override { types = {duckdb::LogicalType::BIGINT}; }

 private:
  CopyOptions options_;
  const ArrowEncoder encoder_;
  const duckdb::idx_t table_index_;
};

ArrowEncoder EncoderFor(const arrow::FieldVector& columns) {
  duckdb::ArrowSchemaWrapper schema;
  Check(arrow::ExportSchema(arrow::Schema(columns), &schema.arrow_schema));
  return Unwrap(ArrowEncoder::Make(schema.arrow_schema));
}

duckdb::BoundStatement PlanCopy(duckdb::Binder& binder, duckdb::CopyStatement& statement) {
  RunningCopy::Of(binder.context);
  CopyOptions options = CopyOptions::Read(*statement.info);
  duckdb::BoundStatement query = binder.Bind(*statement.info->select_statement->Copy());
  duckdb::QueryResult::DeduplicateColumns(query.names);

  const duckdb::vector<duckdb::ColumnBinding> bindings = query.plan->GetColumnBindings();
  duckdb::vector<duckdb::unique_ptr<duckdb::Expression>> casts;
  arrow::FieldVector columns;
  for (size_t i = 0; i < query.names.size(); ++i) {
    CheckTravels(query.names[i], query.types[i]);
    const TravelType type = TravelTypeOf(query.types[i]);
    auto column =
        duckdb::make_uniq<duckdb::BoundColumnRefExpression>(query.names[i], query.types[i], bindings[i]);
    casts.push_back(duckdb::BoundCastExpression::AddCastToType(binder.context, std::move(column), type.duck));
    columns.push_back(arrow::field(query.names[i], type.arrow));
  }
  const ArrowEncoder encoder = EncoderFor(columns);
  options.spec.format = kArrowFormat;
  options.spec.schema = encoder.schema();

  duckdb::BoundStatement copy;
  copy.names = {"Count"};
  copy.types = {duckdb::LogicalType::BIGINT};
  copy.plan = duckdb::make_uniq<LogicalSend>(std::move(options), encoder, binder.GenerateTableIndex());
  copy.plan->expressions = std::move(casts);
  copy.plan->AddChild(std::move(query.plan));
  binder.GetStatementProperties().return_type = duckdb::StatementReturnType::CHANGED_ROWS;
  return copy;
}

}  // namespace

void RegisterCopyTo(duckdb::ExtensionLoader& loader) {
  duckdb::CopyFunction copy("headrace");
  copy.plan = PlanCopy;
  loader.RegisterFunction(copy);
}

}  // namespace headrace::duck
