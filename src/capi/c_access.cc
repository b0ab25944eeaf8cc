#include "capi/c_access.h"

#include <cstring>

#include "capi/arguments.h"
#include "capi/results.h"

namespace headrace::capi {
namespace {

// Each calls the hook of that name.

absl::StatusOr<std::string> AuthenticateByHost(const headrace_server_options& host,
                                               const Credentials& shown) {
  HEADRACE_RETURN_IF_ERROR(CheckNoNul({shown.claimed_user, shown.certificate_name}));
  const headrace_credentials credentials = {sizeof credentials, BytesOf(shown.token),
                                            shown.claimed_user.c_str(), shown.certificate_name.c_str(),
                                            shown.address.c_str()};
  char user[1024] = {};
  HEADRACE_RETURN_IF_ERROR(
      TakeError(host.authenticate(host.access_context, &credentials, user, sizeof user)));
  return std::string(user, strnlen(user, sizeof user));
}

absl::Status AuthorizeByHost(const headrace_server_options& host, const std::string& user,
                             const std::string& table) {
  HEADRACE_RETURN_IF_ERROR(CheckNoNul({user, table}));
  return TakeError(host.authorize(host.access_context, user.c_str(), table.c_str()));
}

absl::Status AuthorizeOperationByHost(const headrace_server_options& host, const Requester& who,
                                      const std::string& table, Operation operation) {
  HEADRACE_RETURN_IF_ERROR(CheckNoNul({who.user, table}));
  return TakeError(host.authorize_operation(host.access_context, who.user.c_str(), who.address.c_str(),
                                            table.c_str(), BitOf(operation)));
}

}  // namespace

absl::StatusOr<Access> ReadAccess(const headrace_server_options& given) {
  Access access = {.allow_anonymous = given.allow_anonymous};
  if (given.tls_certificate_file || given.tls_key_file || given.tls_client_ca_file) {
    access.tls = {TextOf(given.tls_certificate_file), TextOf(given.tls_key_file),
                  TextOf(given.tls_client_ca_file)};
  }
  HEADRACE_ASSIGN_OR_RETURN(access.tokens, MetadataOf(given.tokens, given.token_count));
  if (given.authenticate) access.authenticate = std::bind_front(AuthenticateByHost, given);
  if (given.authorize) access.authorize = std::bind_front(AuthorizeByHost, given);
  if (given.authorize_operation)
    access.authorize_operation = std::bind_front(AuthorizeOperationByHost, given);
  return access;
}

}  // namespace headrace::capi
