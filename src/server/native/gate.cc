#include "server/native/gate.h"

#include "base/operation.h"
#include "base/status.h"
#include "base/text.h"
#include "server/native/token_table.h"
#include "wire/tls.h"

namespace headrace::server {
namespace {

using OperationHook = decltype(Access::authorize_operation);

absl::Status AskHook(const OperationHook& hook, const Requester& requester, const std::string& table,
                     Operation operation) {
  const absl::Status verdict =
      CatchExceptions("the authorize_operation hook", [&] { return hook(requester, table, operation); });
  if (verdict.ok()) return absl::OkStatus();
  return DeniedError(MayNot(requester.user, operation, table) + ": " + MessageOf(verdict));
}

absl::Status AskForEveryOperation(const OperationHook& hook, const Requester& requester,
                                  const std::string& table) {
  for (size_t i = 0; hook && i < std::size(kOperationNames); ++i)
    HEADRACE_RETURN_IF_ERROR(AskHook(hook, requester, table, static_cast<Operation>(i)));
  return absl::OkStatus();
}

// `load` is a LoadSpec or a TableLoad.
absl::Status AuthorizeOperationsOn(const OperationHook& hook, const Requester& requester, bool replaces_some,
                                   auto& load) {
  const auto ask = [&](Operation operation) { return AskHook(hook, requester, load.table, operation); };
  const bool replaces = load.replace || load.recreate || replaces_some;
  if (replaces) HEADRACE_RETURN_IF_ERROR(ask(Operation::kReplace));
  if (load.upsert) HEADRACE_RETURN_IF_ERROR(ask(Operation::kUpsert));
  if (load.recreate) {
    HEADRACE_RETURN_IF_ERROR(ask(Operation::kCreate));
    return ask(Operation::kAlter);
  }

  if (!replaces && !load.upsert) {
    HEADRACE_RETURN_IF_ERROR(ask(Operation::kAppend));
    if (!ask(Operation::kUpsert).ok()) load.denied.insert(Operation::kUpsert);
  }
  if (load.create_if_missing && !ask(Operation::kCreate).ok()) {
    load.denied.insert(Operation::kCreate);
    load.create_if_missing = false;
  }
  if (load.on_new_column == OnNewColumn::kAdd && !ask(Operation::kAlter).ok()) {
    load.denied.insert(Operation::kAlter);
    load.on_new_column = OnNewColumn::kFail;
  }
  return absl::OkStatus();
}

}  // namespace

struct Gate::Rules {
  uint64_t generation = 1;
  std::shared_ptr<const wire::TlsContext> tls;
  decltype(Access::authenticate) authenticate;  // Empty if the server wants no token.
  decltype(Access::authorize) authorize;
  OperationHook authorize_operation;
  bool may_leave_loopback = false;
};

absl::StatusOr<std::shared_ptr<Gate::Rules>> Gate::RulesOf(const Access& access) {
  auto rules = std::make_shared<Rules>(Rules{.authenticate = access.authenticate,
                                             .authorize = access.authorize,
                                             .authorize_operation = access.authorize_operation});
  if (!access.tokens.empty()) {
    if (access.authenticate) return absl::InvalidArgumentError("Access: set either tokens or authenticate");
    HEADRACE_ASSIGN_OR_RETURN(TokenTable tokens,
                              TokenTable::Make({access.tokens.begin(), access.tokens.end()}));
    rules->authenticate = [tokens = std::move(tokens)](const Credentials& shown) {
      return tokens.UserOf(shown.token);
    };
  }
  if (const auto& tls = access.tls) {
    HEADRACE_ASSIGN_OR_RETURN(
        rules->tls, wire::TlsContext::ForServer({tls->certificate_file, tls->key_file, tls->client_ca_file}));
  }
  rules->may_leave_loopback =
      access.allow_anonymous || rules->authenticate || (access.tls && !access.tls->client_ca_file.empty());
  return rules;
}

absl::StatusOr<std::shared_ptr<Gate>> Gate::Make(const Access& access) {
  auto gate = std::make_shared<Gate>();
  const MutexLock lock(gate->mutex_);
  HEADRACE_ASSIGN_OR_RETURN(gate->rules_, RulesOf(access));
  return gate;
}

absl::Status Gate::Replace(const Access& access) {
  HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<Rules> next, RulesOf(access));
  std::shared_ptr<const Rules> old;  // Its hooks are the host's, and so are destroyed outside the lock.
  const MutexLock lock(mutex_);
  if ((next->tls == nullptr) != (rules_->tls == nullptr))
    return absl::InvalidArgumentError("TLS cannot be turned on or off while the server runs");
  if (rules_->may_leave_loopback && !next->may_leave_loopback)
    return absl::InvalidArgumentError("that would admit anyone; give credentials, or set allow_anonymous");
  next->generation = rules_->generation + 1;
  old = std::exchange(rules_, next);
  return absl::OkStatus();
}

std::shared_ptr<const Gate::Rules> Gate::rules() const {
  const MutexLock lock(mutex_);
  return rules_;
}

std::shared_ptr<const wire::TlsContext> Gate::tls() const { return rules()->tls; }

bool Gate::wants_token() const { return rules()->authenticate != nullptr; }

bool Gate::limits_users() const {
  const std::shared_ptr<const Rules> now = rules();
  return now->authorize || now->authorize_operation;
}

bool Gate::IsCurrent(const Visitor& visitor) const { return visitor.generation == rules()->generation; }

absl::Status Gate::CheckListening(const std::string& host) const {
  if (rules()->may_leave_loopback || host.starts_with("127.") || host == "::1") return absl::OkStatus();
  return absl::InvalidArgumentError(
      "anyone who can reach " + host +
      " could write to this server; give it tokens (--auth-file) or a client authority (--tls-client-ca), "
      "or allow that (--allow-anonymous)");
}

absl::StatusOr<std::string> Gate::Authenticate(Visitor& visitor, const std::string& token,
                                               const std::string& claimed_user) const {
  const std::shared_ptr<const Rules> now = rules();
  const wire::Peer& peer = visitor.peer;
  // The handshake may have been made under earlier rules.
  const bool may_be_outdated = now->generation > 1 && visitor.generation != now->generation;
  if (now->tls != nullptr && may_be_outdated) HEADRACE_RETURN_IF_ERROR(now->tls->Verify(peer));

  absl::StatusOr<std::string> user = peer.certificate_name;
  if (now->authenticate) {
    user = CatchExceptions("the authenticate hook", [&] {
      return now->authenticate({token, claimed_user, peer.certificate_name, peer.address});
    });
  }
  // A client dials again after most other codes.
  if (!user.ok()) return absl::UnauthenticatedError(MessageOf(user.status()));
  visitor.generation = now->generation;
  return user;
}

absl::Status Gate::Authorize(const std::string& user, const std::string& table) const {
  const std::shared_ptr<const Rules> now = rules();
  if (!now->authorize) return absl::OkStatus();
  absl::Status verdict = CatchExceptions("the authorize hook", [&] { return now->authorize(user, table); });
  if (verdict.ok()) return verdict;
  return DeniedError("user " + Quoted(user) + " may not use table " + Quoted(table) + ": " +
                     MessageOf(verdict));
}

absl::Status Gate::AuthorizeOperations(LoadSpec& spec) const {
  const std::shared_ptr<const Rules> now = rules();
  const OperationHook& hook = now->authorize_operation;
  if (!hook) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(AuthorizeOperationsOn(hook, spec.requester, !spec.replace_where.empty(), spec));
  for (TableLoad& more : spec.more_tables)
    HEADRACE_RETURN_IF_ERROR(AuthorizeOperationsOn(hook, spec.requester, /*replaces_some=*/false, more));
  return absl::OkStatus();
}

absl::Status Gate::AuthorizeEnding(const Requester& requester, const std::string& table,
                                   const LoadState& found) const {
  const std::shared_ptr<const Rules> now = rules();
  // Another user's load may do anything.
  const bool needs_all = found.phase == LoadState::Phase::kPrepared && found.user != requester.user;
  std::vector<std::string> tables = found.more_tables;
  tables.push_back(table);
  for (const std::string& each : tables) {
    HEADRACE_RETURN_IF_ERROR(Authorize(requester.user, each));
    if (!needs_all) continue;
    if (const absl::Status verdict = AskForEveryOperation(now->authorize_operation, requester, each);
        !verdict.ok())
      return DeniedError("another user prepared " + Quoted(found.receipt.label) + ", and " +
                         MessageOf(verdict));
  }
  return absl::OkStatus();
}

bool Gate::MaySee(const Requester& requester, const LoadActivity& load) const {
  const bool is_only_a_count = load.label.empty();
  if (!is_only_a_count && load.requester.user == requester.user) return true;
  if (!Authorize(requester.user, load.table).ok()) return false;
  return is_only_a_count || AskForEveryOperation(rules()->authorize_operation, requester, load.table).ok();
}

}  // namespace headrace::server
