// PostgreSQL's replication stream, from its messages to the rows of a load. An input is a run of framed
// messages, about two tables.
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "fuzz/fuzz.h"
#include "sources/replication/backlog.h"
#include "sources/replication/big_endian.h"
#include "sources/replication/changes.h"
#include "sources/replication/column_types.h"

namespace headrace::test {
namespace {

using replication::AppendBigEndian;
using replication::Lsn;
using replication::TablePlan;

constexpr uint32_t kKeyedTable = 20001;
constexpr uint32_t kKeylessTable = 20002;

struct SampleColumn {
  uint32_t type;
  std::string_view value;
  int32_t modifier = -1;
};
constexpr int32_t kDecimal9And2 = (9 << 16) + 2 + 4;
constexpr SampleColumn kSampleColumns[] = {
    {20, "7"},
    {25, "Zoë"},
    {16, "t"},
    {17, "\\x00ff"},
    {701, "-Infinity"},
    {1700, "12.50", kDecimal9And2},
    {1082, "0044-03-15 BC"},
    {1083, "23:59:59.5"},
    {1184, "2026-01-31 10:00:00+00"},
    {2950, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
    {3802, R"({"a": [1]})"},
    {1007, "{1,NULL,3}"},
    {1009, R"({"a \"b\"",""})"},
    {1186, "1 day"},
};

TablePlan PlanOfSampleTable(uint32_t oid) {
  TablePlan plan = {.table = {.oid = oid, .lake_name = absl::StrCat(oid)},
                    .stored = replication::TableMark()};
  for (const SampleColumn& column : kSampleColumns) {
    const int number = static_cast<int>(plan.table.columns.size()) + 1;
    plan.table.columns.push_back({number, absl::StrCat("c", number), column.type, column.modifier,
                                  replication::ColumnTypeFor(column.type, column.modifier, {})});
  }
  if (oid == kKeyedTable) plan.table.key = {0};
  return plan;
}

class RowCounter final : public Producer {
 public:
  absl::Status BeginBatch(uint64_t /*index*/, uint64_t /*watermark*/) override { return absl::OkStatus(); }
  absl::Status EndBatch(uint64_t /*watermark*/) override { return absl::OkStatus(); }
  absl::Status Append(Chunk chunk) override { return TryAppend(chunk, {}); }
  absl::Status TryAppend(const Chunk& chunk, const Waker& /*waker*/) override {
    rows[chunk.table] += chunk.rows;
    return absl::OkStatus();
  }
  absl::Status TryFlush(const Waker& /*waker*/) override { return absl::OkStatus(); }
  void Abort(absl::Status /*cause*/) override {}
  size_t max_chunk_bytes() const override { return size_t{16} << 20; }

  uint64_t rows[2] = {};
};

// The rows that were sent to both tables.
absl::StatusOr<uint64_t> ApplyMessages(std::string_view messages) {
  replication::Backlog backlog({}, /*memory_bytes=*/size_t{64} << 20);
  if (absl::Status status = backlog.Add(messages, replication::kEndOfTime); !status.ok()) return status;
  std::vector<TablePlan> plans = {PlanOfSampleTable(kKeyedTable), PlanOfSampleTable(kKeylessTable)};
  if (absl::Status status = SurveyChanges(backlog, plans); !status.ok()) return status;
  RowCounter counter;
  if (absl::Status status = SendChanges(backlog, plans, 0, /*memory_bytes=*/1024, counter); !status.ok())
    return status;
  for (size_t i = 0; i < plans.size(); ++i) {
    const TablePlan& plan = plans[i];
    // A change of key is a delete and a row.
    const uint64_t most = plan.copies() ? 0 : plan.changes * (1 + plan.table.key.size());
    const uint64_t least = plan.copies() || plan.truncated_at > 0 ? 0 : plan.changes;
    Require(counter.rows[i] >= least && counter.rows[i] <= most, "each change is sent once");
  }
  return counter.rows[0] + counter.rows[1];
}

void FuzzPgoutput(std::string_view messages) {
  const absl::Status status = ApplyMessages(messages).status();
  Require(status.ok() || !status.message().empty(), "an error has a message");
}

template <typename... Numbers>
std::string PgMessage(char kind, Numbers... numbers) {
  std::string message(1, kind);
  (AppendBigEndian(numbers, message), ...);
  return message;
}

std::string RelationMessage(uint32_t oid) {
  const TablePlan plan = PlanOfSampleTable(oid);
  std::string message = PgMessage('R', oid) + std::string("public\0t\0d", 10);
  AppendBigEndian(static_cast<uint16_t>(plan.table.columns.size()), message);
  for (const replication::SourceColumn& column : plan.table.columns)
    message += PgMessage(column.number == 1 ? '\1' : '\0') + column.name +
               PgMessage('\0', column.type_oid, column.modifier);
  return message;
}

// `second` is the kind of the second cell: text, NULL or unchanged.
std::string SampleRow(char mark, std::string_view key, char second = 't') {
  std::string row = PgMessage(mark, static_cast<uint16_t>(std::size(kSampleColumns)));
  for (size_t i = 0; i < std::size(kSampleColumns); ++i) {
    const std::string_view value = i == 0 ? key : kSampleColumns[i].value;
    const bool is_text = i != 1 || second == 't';
    row += is_text ? PgMessage('t', static_cast<uint32_t>(value.size())).append(value) : PgMessage(second);
  }
  return row;
}

std::string SampleTransaction(Lsn lsn, std::vector<std::string> messages) {
  constexpr int64_t kTime = 1'000'000;
  messages.insert(messages.begin(),
                  {PgMessage('B', lsn, kTime, uint32_t{900}), RelationMessage(kKeyedTable)});
  messages.push_back(PgMessage('C', uint8_t{0}, lsn, lsn + 8, kTime));
  messages.push_back(PgMessage('k', lsn + 16, kTime, uint8_t{1}));
  std::string framed;
  for (const std::string& message : messages) replication::AppendFramed(message, framed);
  return framed;
}

std::vector<std::string> PgoutputSamples() {
  const std::string inserts = SampleTransaction(
      100, {PgMessage('I', kKeyedTable) + SampleRow('N', "1"), RelationMessage(kKeylessTable),
            PgMessage('I', kKeylessTable) + SampleRow('N', "1", 'n')});
  const std::string updates = SampleTransaction(
      200, {PgMessage('U', kKeyedTable) + SampleRow('N', "1", 'u'),
            PgMessage('U', kKeyedTable) + SampleRow('K', "1", 'n') + SampleRow('N', "2", 'u'),
            PgMessage('D', kKeyedTable) + SampleRow('O', "2")});
  const std::string truncation = SampleTransaction(300, {PgMessage('T', uint32_t{1}, uint8_t{0}, kKeyedTable),
                                                         PgMessage('I', kKeyedTable) + SampleRow('N', "3")});
  // Mutations would explore little if the samples themselves were refused.
  Require(ApplyMessages(inserts + updates).value_or(0) == 6, "the samples give their rows");
  Require(ApplyMessages(inserts + truncation).value_or(0) == 2, "a truncation drops the rows before it");
  return {inserts, updates, truncation, inserts + updates + truncation};
}

const RegisterFuzzTarget kPgoutput("pgoutput", FuzzPgoutput, PgoutputSamples);

}  // namespace
}  // namespace headrace::test
