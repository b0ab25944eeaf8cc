// headrace_scan: the table function from which a load is inserted. It brings an operator of its own, because
// an ordinary table function cannot park its task.
#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/planner/operator/logical_extension_operator.hpp>

#include "functions.h"
#include "incoming_rows.h"
#include "versions.h"

namespace headrace::duck {
namespace {

class PhysicalScan final : public duckdb::PhysicalOperator {
 public:
  PhysicalScan(duckdb::PhysicalPlan& plan, IncomingRows& rows)
      : PhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, rows.columns().GetTypes(), 0),
        rows_(rows) {}

  std::string GetName() const override { return "HEADRACE_SCAN"; }
  bool IsSource() const override { return true; }
  bool ParallelSource() const override { return true; }

  // The load decides, and not the setting preserve_insertion_order.
  duckdb::OrderPreservationType SourceOrder() const override {
    using enum duckdb::OrderPreservationType;
    return rows_.is_ordered() ? FIXED_ORDER : NO_ORDER;
  }

  bool SupportsPartitioning(const duckdb::OperatorPartitionInfo& wanted) const override {
    return !wanted.RequiresPartitionColumns();
  }

  duckdb::OperatorPartitionData GetPartitionData(
      duckdb::ExecutionContext& /*context*/, duckdb::DataChunk& /*rows*/,
      duckdb::GlobalSourceState& /*query*/, duckdb::LocalSourceState& task,
      const duckdb::OperatorPartitionInfo& /*wanted*/) const override {
    return duckdb::OperatorPartitionData(static_cast<TaskState&>(task).claim.index);
  }

  duckdb::unique_ptr<duckdb::GlobalSourceState> GetGlobalSourceState(
      duckdb::ClientContext& /*context*/) const override {
    return duckdb::make_uniq<QueryState>();
  }

  duckdb::unique_ptr<duckdb::LocalSourceState> GetLocalSourceState(
      duckdb::ExecutionContext& /*context*/, duckdb::GlobalSourceState& /*query*/) const override {
    return duckdb::make_uniq<TaskState>();
  }

  duckdb::SourceResultType HEADRACE_GET_DATA(duckdb::ExecutionContext& context, duckdb::DataChunk& result,
                                             duckdb::OperatorSourceInput& input) const override {
    using enum duckdb::SourceResultType;
    auto& task = static_cast<TaskState&>(input.local_state);
    if (task.rows_left() == 0) {
      task.reading.reset();
      const auto claim = [&](const Waker& waker) { return rows_.TryClaim(task.claim, waker); };
      if (task.claim.pieces.empty() && !rows_.parked().TryOrPark(input.interrupt_state, claim))
        return BLOCKED;
      if (task.claim.pieces.empty()) return FINISHED;
      auto array = duckdb::make_uniq<duckdb::ArrowArrayWrapper>();
      rows_.TakeRows(task.claim, array->arrow_array);
      task.reading.emplace(std::move(array), context.client);
    }
    result.SetCardinality(std::min<duckdb::idx_t>(STANDARD_VECTOR_SIZE, task.rows_left()));
    ReadArrowRows(*task.reading, rows_.columns(), result);
    task.reading->chunk_offset += result.size();
    return HAVE_MORE_OUTPUT;
  }

 private:
  struct QueryState final : duckdb::GlobalSourceState {
    // DuckDB lowers it to its threads, and to what its memory allows.
    duckdb::idx_t MaxThreads() override { return 4096; }
  };

  struct TaskState final : duckdb::LocalSourceState {
    duckdb::idx_t rows_left() const {
      return reading ? reading->chunk->arrow_array.length - reading->chunk_offset : 0;
    }

    Claim claim;
    std::optional<duckdb::ArrowScanLocalState> reading;  // The rows that were last taken from it.
  };

  IncomingRows& rows_;
};

class LogicalScan final : public duckdb::LogicalExtensionOperator {
 public:
  LogicalScan(IncomingRows& rows, duckdb::idx_t table_index) : rows_(rows), table_index_(table_index) {}

  std::string GetName() const override { return "HEADRACE_SCAN"; }
  std::string GetExtensionName() const override { return "headrace"; }
  bool SupportSerialization() const override { return false; }
  duckdb::vector<duckdb::idx_t> GetTableIndex() const override { return {table_index_}; }

  duckdb::vector<duckdb::ColumnBinding> GetColumnBindings() override {
    return GenerateColumnBindings(table_index_, rows_.columns().GetTypes().size());
  }

  duckdb::PhysicalOperator& CreatePlan(duckdb::ClientContext& /*context*/,
                                       duckdb::PhysicalPlanGenerator& planner) override {
    return planner.Make<PhysicalScan>(rows_);
  }

 protected:
  void ResolveTypes() override { types = rows_.columns().GetTypes(); }

 private:
  IncomingRows& rows_;
  const duckdb::idx_t table_index_;
};

duckdb::unique_ptr<duckdb::LogicalOperator> BindScan(duckdb::ClientContext& context,
                                                     duckdb::TableFunctionBindInput& /*input*/,
                                                     duckdb::idx_t table_index,
                                                     duckdb::vector<std::string>& names) {
  const auto rows = context.registered_state->Get<IncomingRows>(IncomingRows::kKey);
  if (rows == nullptr)
    throw duckdb::BinderException("headrace_scan is only for the server of headrace_serve");
  names = rows->columns().GetNames();
  return duckdb::make_uniq<LogicalScan>(*rows, table_index);
}

}  // namespace

void RegisterScan(duckdb::ExtensionLoader& loader) {
  duckdb::TableFunction scan("headrace_scan", {}, /*function=*/nullptr);
  scan.bind_operator = BindScan;
  loader.RegisterFunction(scan);
}

}  // namespace headrace::duck
