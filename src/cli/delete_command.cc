// headrace delete

#include <memory>
#include <string>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/lake_location.h"
#include "expr/syntax.h"

namespace headrace::cli {
namespace {

struct DeleteArguments {
  std::string table;
  LakeLocation lake;
  std::string where;
};

absl::Status DeleteRows(const DeleteArguments& arguments) {
  HEADRACE_RETURN_IF_ERROR(AsWrongCall("--where", expr::Parse(arguments.where).status()));
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  const Interrupt interrupt;
  HEADRACE_ASSIGN_OR_RETURN(const uint64_t rows,
                            lake->Delete(arguments.table, arguments.where, {.stop = interrupt.token()}));
  Say(absl::StrCat("deleted ", rows, rows == 1 ? " row" : " rows", " from table ", Quoted(arguments.table)));
  return absl::OkStatus();
}

}  // namespace

Command DeleteCommand() {
  const auto arguments = std::make_shared<DeleteArguments>();
  return arguments->lake.WithData({
      .name = "delete",
      .summary = "Delete the rows of a table that meet a condition",
      .footer =
          R"(Earlier snapshots keep the rows, so `headrace table restore` can bring them back. To erase them for good:

  headrace delete users --lake ./lake --where "email = 'ann@example.com'"
  headrace compact users --lake ./lake --purge
  headrace expire --lake ./lake --retain 0 --keep-files 0)",
      .options = {{"TABLE", "", "The table, as NAME or SCHEMA.NAME", &arguments->table, true},
                  arguments->lake.Required(),
                  {"--where", "EXPR", "The condition, in SQL", &arguments->where, true},
                  arguments->lake.CommitMessage()},
      .run = [arguments] { return DeleteRows(*arguments); },
  });
}

}  // namespace headrace::cli
