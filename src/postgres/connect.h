// Connecting to PostgreSQL through libpq.
#pragma once

#include <libpq-fe.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace headrace {

struct ClosePostgres {
  void operator()(PGconn* connection) const { PQfinish(connection); }
};
using PostgresSocket = std::unique_ptr<PGconn, ClosePostgres>;

// Connects with libpq's `settings`, and with Headrace's defaults for the timeouts that those lack. Text is in
// UTF-8, and notices are dropped. PQstatus tells whether it has worked.
PostgresSocket ConnectWithLibpq(std::map<std::string, std::string> settings);

// One of libpq's messages as a single line that is safe to print.
std::string OneLine(std::string_view message);

}  // namespace headrace
