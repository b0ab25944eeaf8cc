// Keeps web pages away from a port without credentials.
//
// A page may send requests only to its own site. But its author can make that site's name resolve to this
// server's address, which is called DNS rebinding. The browser then still sends the site's name as the Host.
#pragma once

#include <absl/status/status.h>

#include "http/request.h"
#include "http/service.h"

namespace headrace::http {

// Gives a DeniedError for a Host that HttpOptions::allowed_hosts does not cover.
absl::Status CheckHost(const Service& service, const Request& request);

}  // namespace headrace::http
