// The tables in which the sink keeps labels, positions and the version of their format.
//
// Labels and positions are stored under a table's name, and a user may drop the table and create another of
// that name. So the table's identity (see Dialect::IdentityOf) is recorded beside them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "adbc/dialect.h"

namespace headrace::adbc {

// How a table stands to the labels and positions that are stored under its name.
enum class Standing {
  kRecorded,    // They are its own.
  kUnrecorded,  // They count as its own, but its identity has yet to be recorded.
  kRecreated,   // They are those of an earlier table, and this one is empty.
};

// Immutable, and so thread-safe. Calls take part in the connection's transaction, if it has one.
class Records {
 public:
  explicit Records(const Dialect& dialect);

  // Refuses, before it creates any, tables of another format version.
  absl::Status CreateTables(Connection& db);
  bool Owns(const TableName& table) const {
    return table.key == metadata_.key || table.key == labels_.key || table.key == positions_.key;
  }

  // These two return entries only for the labels or positions that are stored.
  absl::StatusOr<std::map<std::string, LoadState>> FindLabels(Connection& db, const TableName& table,
                                                              const std::vector<std::string>& labels) const;
  absl::StatusOr<std::map<std::string, std::string>> FindPositions(Connection& db, const TableName& table,
                                                                   const std::vector<std::string>& names,
                                                                   bool for_update) const;
  // Maps each label to the tables that have it, named as the load named them.
  absl::StatusOr<std::multimap<std::string, std::string>> FindTables(
      Connection& db, const std::vector<std::string>& labels) const;

  absl::Status AddLabels(Connection& db, const TableName& table, const std::string& given_name,
                         std::span<const PendingLoad* const> loads) const;
  absl::Status SetPosition(Connection& db, const TableName& table, const std::string& name,
                           const std::string& value, bool is_new) const;

  // The table must exist.
  absl::StatusOr<Standing> StandingOf(Connection& db, const TableName& table, bool for_update = false) const;
  absl::Status RecordIdentity(Connection& db, const TableName& table) const;
  // Deletes what an earlier table of this name has left.
  absl::Status Forget(Connection& db, const TableName& table) const;
  absl::Status Expire(Connection& db, absl::Time before) const;

 private:
  // Returns whether the table of labels now has the column for attempt ids.
  absl::StatusOr<bool> AddAttemptColumn(Connection& db) const;

  const Dialect& dialect_;
  const TableName metadata_;
  const TableName labels_;
  const TableName positions_;
  bool stores_attempts_ = false;  // Set by CreateTables.
};

}  // namespace headrace::adbc
