#include "sources/replication/changes.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "columnar/keyed_table.h"
#include "sources/replication/agreement.h"
#include "sources/replication/column_types.h"
#include "sources/replication/row_sender.h"

namespace headrace::replication {
namespace {

using Kind = Cell::Kind;

// Past this many, copying the table is quicker than reading its rows one by one, and takes less memory.
constexpr size_t kMaxMovedKeys = 20'000;

// Goes through a backlog, and gives its subclass the changes that the planned tables lack.
class ChangeReader {
 public:
  explicit ChangeReader(std::span<const TablePlan> plans) : plans_(plans), widths_(plans.size()) {
    for (size_t i = 0; i < plans.size(); ++i) places_[plans[i].table.oid] = i;
  }
  virtual ~ChangeReader() = default;

  absl::Status Read(const Backlog& backlog) {
    return backlog.ForEach([this](std::string_view message) { return ReadMessage(message); });
  }

 protected:
  // `table` is a place among the plans. Every cell of `change` that the old row can supply has been filled
  // in.
  virtual absl::Status OnChange(size_t table, const Change& change, size_t bytes) = 0;
  virtual void OnTruncate(size_t /*table*/) {}
  virtual void OnMustCopy(size_t /*table*/, std::string_view /*reason*/) {}

  uint64_t message_number() const { return message_number_; }

 private:
  absl::Status ReadMessage(std::string_view message) {
    ++message_number_;
    switch (KindOf(message)) {
      case MessageKind::kBegin: {
        HEADRACE_ASSIGN_OR_RETURN(commit_, DecodeBegin(message));
        transaction_id_ = TransactionIdOf(message);
        return absl::OkStatus();
      }
      case MessageKind::kRelation: {
        HEADRACE_ASSIGN_OR_RETURN(const Relation relation, DecodeRelation(message));
        just_described_ = relation;
        const auto place = places_.find(relation.oid);
        if (place == places_.end()) return absl::OkStatus();
        const bool fits = DescribesTable(relation, plans_[place->second].table);
        widths_[place->second] = fits ? relation.columns.size() : 0;
        return absl::OkStatus();
      }
      case MessageKind::kTruncate: {
        HEADRACE_ASSIGN_OR_RETURN(const std::vector<Oid> tables, DecodeTruncate(message));
        for (const Oid oid : tables) {
          if (const std::optional<size_t> table = FindLacking(oid)) OnTruncate(*table);
        }
        return absl::OkStatus();
      }
      default:
        return ReadChange(message);
    }
  }

  absl::Status ReadChange(std::string_view message) {
    if (just_described_ && just_described_->oid != TableOf(message))
      CheckPartition(*just_described_, TableOf(message));
    just_described_.reset();
    const std::optional<size_t> table = FindLacking(TableOf(message));
    if (!table) return absl::OkStatus();
    const size_t width = widths_[*table];
    if (width == 0) {
      OnMustCopy(*table, "its columns or its key have changed");
      return absl::OkStatus();
    }
    HEADRACE_RETURN_IF_ERROR(DecodeChange(message, change_));
    const bool has_old_row = !change_.old_row.empty() || change_.kind == MessageKind::kDelete;
    const bool has_new_row = change_.kind != MessageKind::kDelete;
    if ((has_old_row && change_.old_row.size() != width) || (has_new_row && change_.new_row.size() != width))
      return MalformedMessage(message);
    // The old row has a large value that is part of the replica identity.
    for (size_t i = 0; has_old_row && i < change_.new_row.size(); ++i) {
      if (change_.new_row[i].kind == Kind::kUnchanged && change_.old_row[i].kind == Kind::kText)
        change_.new_row[i] = change_.old_row[i];
    }
    const size_t columns = plans_[*table].table.columns.size();
    if (has_old_row) change_.old_row.resize(columns);
    if (has_new_row) change_.new_row.resize(columns);
    return OnChange(*table, change_, message.size());
  }

  // The catalog shows only the partitions of now. The stream also shows those of the time in between.
  void CheckPartition(const Relation& partition, Oid root) {
    if (const std::optional<size_t> own = FindLacking(partition.oid))
      OnMustCopy(*own, "it was a partition for a while");
    const std::optional<size_t> table = FindLacking(root);
    if (!table) return;
    const std::string_view obstacle = ObstacleOfPartition(partition, transaction_id_, plans_[*table].table);
    if (!obstacle.empty()) OnMustCopy(*table, obstacle);
  }

  // The table's place, if it needs the changes of the present transaction.
  std::optional<size_t> FindLacking(Oid oid) const {
    const auto place = places_.find(oid);
    if (place == places_.end()) return std::nullopt;
    const TablePlan& plan = plans_[place->second];
    if (plan.copies() || commit_.lsn < plan.stored.value().lsn) return std::nullopt;
    return place->second;
  }

  const std::span<const TablePlan> plans_;
  std::map<Oid, size_t> places_;
  std::vector<size_t> widths_;  // Of each table's rows as they are sent now. Zero if they do not fit it.
  uint64_t message_number_ = 0;
  Moment commit_;
  uint32_t transaction_id_ = 0;
  std::optional<Relation> just_described_;  // Unless a change has come since.
  Change change_;
};

bool HasKey(const std::vector<Cell>& row, const SourceTable& table) {
  return row.empty() ||
         std::ranges::all_of(table.key, [&](int column) { return row[column].kind == Kind::kText; });
}

// Whether the change ends the row that has its old key.
bool EndsOldKey(const Change& change, const SourceTable& table) {
  if (change.old_row.empty() || change.new_row.empty()) return change.kind == MessageKind::kDelete;
  return std::ranges::any_of(
      table.key, [&](int column) { return change.old_row[column].text != change.new_row[column].text; });
}

// Whether a query can find rows by their keys as text. Many other types have no = with a literal.
bool CanLookUpKeys(const SourceTable& table) {
  return !table.key.empty() && std::ranges::all_of(table.key, [&](int place) {
    const SourceColumn& column = table.columns[place];
    return column.type_oid < kFirstDefinedOid && column.type.copy != ColumnType::Copy::kOutput;
  });
}

class Survey final : public ChangeReader {
 public:
  explicit Survey(std::span<TablePlan> plans) : ChangeReader(plans), plans_(plans) {}

 private:
  absl::Status OnChange(size_t table, const Change& change, size_t /*bytes*/) override {
    TablePlan& plan = plans_[table];
    ++plan.changes;
    if (plan.table.key.empty() && change.kind != MessageKind::kInsert) {
      plan.copy_reason = "it has no primary key, and rows were updated or deleted";
    } else if (!HasKey(change.old_row, plan.table) || !HasKey(change.new_row, plan.table)) {
      plan.copy_reason = "a change came without its key";
    } else if (HasUnknownLabel(change.new_row, plan.table) || HasUnknownLabel(change.old_row, plan.table)) {
      plan.copy_reason = "a label of an enum was renamed";
    } else if (std::ranges::count(change.new_row, Kind::kUnchanged, &Cell::kind) > 0) {
      plan.keeps_values = true;
      // An update comes as an insert if it makes a row pass the publication's filter.
      if (change.kind == MessageKind::kInsert || EndsOldKey(change, plan.table))
        NoteMovedKey(change.new_row, plan);
    }
    return absl::OkStatus();
  }

  static void NoteMovedKey(const std::vector<Cell>& row, TablePlan& plan) {
    std::vector<std::string> key;
    key.reserve(plan.table.key.size());
    for (const int column : plan.table.key) key.emplace_back(row[column].text);
    plan.moved_keys.insert(std::move(key));
    if (plan.moved_keys.size() > kMaxMovedKeys || !CanLookUpKeys(plan.table))
      plan.copy_reason = "rows with large values have new keys";
  }

  void OnTruncate(size_t table) override {
    ++plans_[table].changes;
    plans_[table].truncated_at = message_number();
    plans_[table].moved_keys.clear();
  }

  void OnMustCopy(size_t table, std::string_view reason) override { plans_[table].copy_reason = reason; }

  const std::span<TablePlan> plans_;
};

class ChangeSender final : public ChangeReader {
 public:
  ChangeSender(std::span<const TablePlan> plans, uint32_t first_place, size_t memory_bytes,
               Producer& producer)
      : ChangeReader(plans), plans_(plans), memory_bytes_(memory_bytes) {
    senders_.reserve(plans.size());
    for (const TablePlan& plan : plans)
      senders_.emplace_back(plan, RowSender::Origin::kStream, producer, first_place++);
  }

  absl::Status Flush() {
    for (RowSender& sender : senders_) HEADRACE_RETURN_IF_ERROR(sender.Flush());
    held_bytes_ = 0;
    return absl::OkStatus();
  }

 private:
  absl::Status OnChange(size_t table, const Change& change, size_t bytes) override {
    const TablePlan& plan = plans_[table];
    if (message_number() < plan.truncated_at) return absl::OkStatus();
    RowSender& sender = senders_[table];
    held_bytes_ -= sender.held_bytes();
    if (EndsOldKey(change, plan.table))
      HEADRACE_RETURN_IF_ERROR(SendDelete(plan.table, change.old_row, sender));
    if (!change.new_row.empty()) HEADRACE_RETURN_IF_ERROR(SendRow(plan.table, change.new_row, bytes, sender));
    held_bytes_ += sender.held_bytes();
    return held_bytes_ < memory_bytes_ ? absl::OkStatus() : Flush();
  }

  static absl::Status SendDelete(const SourceTable& table, const std::vector<Cell>& row, RowSender& sender) {
    size_t bytes = 0;
    for (int i = 0; i < std::ssize(row); ++i) {
      if (std::ranges::count(table.key, i) == 0) {
        sender.column(i).AddNull();
      } else {
        sender.column(i).Add(row[i].text);
        bytes += row[i].text.size();
      }
    }
    return sender.EndRow(bytes, /*is_delete=*/true);
  }

  static absl::Status SendRow(const SourceTable& table, const std::vector<Cell>& row, size_t bytes,
                              RowSender& sender) {
    std::string kept_names;
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].kind == Kind::kUnchanged) AddKeptName(table.columns[i].name, kept_names);
      if (row[i].kind == Kind::kText) {
        sender.column(i).Add(row[i].text);
      } else {
        sender.column(i).AddNull();
      }
    }
    return sender.EndRow(bytes, /*is_delete=*/false, kept_names);
  }

  const std::span<const TablePlan> plans_;
  const size_t memory_bytes_;
  std::vector<RowSender> senders_;
  size_t held_bytes_ = 0;  // Of all the senders.
};

}  // namespace

absl::Status SurveyChanges(const Backlog& backlog, std::span<TablePlan> plans) {
  return Survey(plans).Read(backlog);
}

absl::Status SendChanges(const Backlog& backlog, std::span<const TablePlan> plans, uint32_t first_place,
                         size_t memory_bytes, Producer& producer) {
  ChangeSender sender(plans, first_place, memory_bytes, producer);
  HEADRACE_RETURN_IF_ERROR(sender.Read(backlog));
  return sender.Flush();
}

}  // namespace headrace::replication
