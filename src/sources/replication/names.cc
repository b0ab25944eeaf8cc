#include "sources/replication/names.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace headrace::replication {
namespace {

constexpr size_t kMaxNameSize = 40;  // With our prefixes, it must fit PostgreSQL's 63 bytes.

// PostgreSQL's rule for the name of a slot.
bool IsAllowed(char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '_'; }

}  // namespace

absl::StatusOr<Names> Names::For(const ReplicationOptions& options, const std::string& database) {
  std::string name = options.name;
  if (name.empty()) {
    name = absl::AsciiStrToLower(database.substr(0, kMaxNameSize));
    std::ranges::replace_if(name, std::not_fn(IsAllowed), '_');
  }
  if (name.size() > kMaxNameSize || !std::ranges::all_of(name, IsAllowed)) {
    return RefusedError(absl::StrCat("the name ", Quoted(name), " is not 1 to ", kMaxNameSize,
                                     " lower-case letters, digits and underscores"));
  }
  Names names = {.name = name, .position = "replicate " + name, .owns_slot = options.slot.empty()};
  names.slot = names.owns_slot ? "headrace_" + name : options.slot;
  names.publication = options.publication;
  if (options.publication.empty()) {
    names.publication = "headrace_" + name;
    names.inserts_publication = "inserts_headrace_" + name;
  }
  return names;
}

}  // namespace headrace::replication
