// A prepared INSERT with binary parameters, each its own transaction.
#include <endian.h>
#include <libpq-fe.h>

#include <bit>
#include <memory>

#include "clients.h"

namespace headrace::bench {

Sender ConnectPostgres(const std::string& address) {
  const std::string uri = "postgresql://tester@" + address + "/postgres?sslmode=disable&gssencmode=disable";
  const std::shared_ptr<PGconn> connection(PQconnectdb(uri.c_str()), PQfinish);
  const auto check = [connection](PGresult* result) {
    if (PQresultStatus(result) != PGRES_COMMAND_OK) Die(PQerrorMessage(connection.get()));
    PQclear(result);
  };
  if (PQstatus(connection.get()) != CONNECTION_OK) Die(PQerrorMessage(connection.get()));
  check(PQprepare(connection.get(), "add", "INSERT INTO events VALUES ($1, $2, $3, $4)", 0, nullptr));
  return [connection, check](Meter& meter) {
    for (Event event; meter.Next(event);) {
      const uint64_t numbers[] = {htobe64(event.id), htobe64(event.customer),
                                  htobe64(std::bit_cast<uint64_t>(event.amount))};
      const char* const bytes = reinterpret_cast<const char*>(numbers);
      const char* const values[] = {bytes, bytes + 8, bytes + 16, event.note.data()};
      const int sizes[] = {8, 8, 8, static_cast<int>(event.note.size())};
      constexpr int kBinary[] = {1, 1, 1, 1};
      check(PQexecPrepared(connection.get(), "add", 4, values, sizes, kBinary, 0));
    }
  };
}

}  // namespace headrace::bench
