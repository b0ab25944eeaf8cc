#include "cli/auth_file.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/operation.h"
#include "base/status.h"
#include "server/native/token_table.h"

namespace headrace::cli {
namespace {

// A line such as: allow etl append, create on staging.*, orders
struct Grant {
  int line = 0;
  std::set<Operation> operations;
  std::vector<std::string> tables;  // Patterns.
};

// A `*` stands for any part of a name. It covers no dot and no quote, so it cannot reach into another schema.
// By itself it stands for every table.
bool MatchesTable(std::string_view pattern, std::string_view table) {
  if (pattern == "*") return true;
  size_t at = 0;
  size_t last_star = std::string_view::npos;
  size_t after_star = 0;  // Where in the table the text that it stands for ends.
  for (size_t i = 0; at < table.size();) {
    if (i < pattern.size() && pattern[i] == '*') {
      last_star = i++;
      after_star = at;
    } else if (i < pattern.size() && pattern[i] == table[at]) {
      ++i;
      ++at;
    } else if (last_star != std::string_view::npos && table[after_star] != '.' && table[after_star] != '"') {
      // Let the star cover one more byte, and try the rest of the pattern again.
      i = last_star + 1;
      at = ++after_star;
    } else {
      return false;
    }
    if (at == table.size()) return pattern.find_first_not_of('*', i) == std::string_view::npos;
  }
  return false;
}

// Immutable once it is filled, and then thread-safe.
struct Grants {
  // Without an operation: whether the user may do anything with the table.
  absl::Status Check(const std::string& user, const std::string& table,
                     std::optional<Operation> operation) const {
    if (unlimited.contains(user)) return absl::OkStatus();
    const std::string spelled = spell(table);
    const auto matches = [&](const std::string& pattern) { return MatchesTable(pattern, spelled); };
    for (auto [grant, end] = by_user.equal_range(user); grant != end; ++grant) {
      const bool has_operation = !operation || grant->second.operations.contains(*operation);
      if (has_operation && std::ranges::any_of(grant->second.tables, matches)) return absl::OkStatus();
    }
    return absl::PermissionDeniedError("the server's --auth-file does not allow it");
  }

  TableSpelling spell;
  std::multimap<std::string, Grant> by_user;
  std::set<std::string> unlimited;  // The users with a token and no grant.
};

std::vector<std::string> ListIn(std::string_view text) {
  std::vector<std::string> items = absl::StrSplit(text, ',');
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

absl::StatusOr<std::set<Operation>> ParseOperations(std::string_view text) {
  std::set<Operation> operations;
  for (const std::string& name : ListIn(text)) {
    bool is_known = false;
    for (size_t i = 0; i < std::size(kOperationNames); ++i) {
      if (name != kOperationNames[i] && name != "all") continue;
      operations.insert(static_cast<Operation>(i));
      is_known = true;
    }
    if (!is_known) {
      return RefusedError("has an operation that is none of " + absl::StrJoin(kOperationNames, ", ") +
                          " and all");
    }
  }
  // Every load adds rows, so no other operation is of use without this one.
  operations.insert(Operation::kAppend);
  return operations;
}

// `text` comes after the word "allow".
absl::Status AddGrant(std::string_view text, int line, Grants& grants) {
  // The words of a comment would be taken for tables.
  const size_t hash = text.find('#');
  if (hash != std::string_view::npos && std::ranges::count(text.substr(0, hash), '"') % 2 == 0)
    return RefusedError("has a comment, which needs a line of its own");
  std::string spaced(text);
  std::ranges::replace(spaced, '\t', ' ');
  const std::pair<std::string_view, std::string_view> user_and_rest =
      absl::StrSplit(absl::StripAsciiWhitespace(spaced), absl::MaxSplits(' ', 1));
  const std::pair<std::string_view, std::string_view> lists =
      absl::StrSplit(user_and_rest.second, absl::MaxSplits(" on ", 1));
  Grant grant = {.line = line, .tables = ListIn(lists.second)};
  const bool has_tables = !grant.tables.empty() && std::ranges::none_of(grant.tables, &std::string::empty);
  if (!has_tables || user_and_rest.first.starts_with(':'))
    return RefusedError("is not: allow USER OPERATIONS on TABLES");
  HEADRACE_ASSIGN_OR_RETURN(grant.operations, ParseOperations(lists.first));
  for (std::string& table : grant.tables) {
    if (table != "*") table = grants.spell(table);
  }
  grants.by_user.emplace(user_and_rest.first, std::move(grant));
  return absl::OkStatus();
}

absl::Status AddToken(std::string_view line, std::multimap<std::string, std::string>& tokens) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(line, absl::MaxSplits(':', 1));
  const std::string_view user = absl::StripAsciiWhitespace(parts.first);
  const std::string_view token = absl::StripAsciiWhitespace(parts.second);
  if (user.empty() || token.empty())
    return RefusedError("is not USER:TOKEN, and does not start with \"allow\"");
  tokens.emplace(user, token);
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyAuthFile(const std::string& name, std::string_view text, const TableSpelling& spell,
                           Access& access) {
  const auto wrong_line = [&](int number, std::string_view what) {
    return RefusedError(absl::StrCat(name, " line ", number, " ", what));
  };
  std::multimap<std::string, std::string> tokens;
  const auto grants = std::make_shared<Grants>(spell);
  const char line_end = text.find('\n') == std::string::npos ? '\r' : '\n';
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, line_end)) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view first_word = line.substr(0, line.find_first_of(" \t:"));
    const absl::Status added = absl::EqualsIgnoreCase(first_word, "allow")
                                   ? AddGrant(line.substr(first_word.size()), number, *grants)
                                   : AddToken(line, tokens);
    if (!added.ok()) return wrong_line(number, added.message());
  }

  if (tokens.empty()) {
    // A server without tokens asks for none. So the users must come from certificates.
    const bool has_certificates = access.tls && !access.tls->client_ca_file.empty();
    if (!has_certificates || grants->by_user.empty()) return RefusedError(name + " has no USER:TOKEN line");
  } else {
    // A misspelled name would leave the real user without limits.
    for (const auto& [user, grant] : grants->by_user) {
      if (!tokens.contains(user)) return wrong_line(grant.line, "names a user who has no token");
    }
    const absl::StatusOr<server::TokenTable> table = server::TokenTable::Make(tokens);
    if (!table.ok()) return Annotate(table.status(), name);
    access.authenticate = [users = *table](const Credentials& shown) { return users.UserOf(shown.token); };
  }

  if (grants->by_user.empty()) return absl::OkStatus();
  for (const auto& [user, token] : tokens) {
    if (!grants->by_user.contains(user)) grants->unlimited.insert(user);
  }
  access.authorize = [grants](const std::string& user, const std::string& table) {
    return grants->Check(user, table, std::nullopt);
  };
  access.authorize_operation = [grants](const Requester& who, const std::string& table, Operation operation) {
    return grants->Check(who.user, table, operation);
  };
  return absl::OkStatus();
}

}  // namespace headrace::cli
