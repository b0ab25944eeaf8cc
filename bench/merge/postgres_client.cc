// A prepared INSERT with binary parameters, each its own transaction.
#include <endian.h>
#include <libpq-fe.h>

#include <bit>
#include <memory>

#include "clients.h"

namespace headrace::bench {

namespace {

void Expect(PGconn* connection, PGresult* result, ExecStatusType status) {
  if (PQresultStatus(result) != status) Die(PQerrorMessage(connection));
  PQclear(result);
}

void Send(PGconn* connection, const Event& event) {
  const uint64_t numbers[] = {htobe64(event.id), htobe64(event.customer),
                              htobe64(std::bit_cast<uint64_t>(event.amount))};
  const char* const bytes = reinterpret_cast<const char*>(numbers);
  const char* const values[] = {bytes, bytes + 8, bytes + 16, event.note.data()};
  const int sizes[] = {8, 8, 8, static_cast<int>(event.note.size())};
  constexpr int kBinary[] = {1, 1, 1, 1};
  if (PQsendQueryPrepared(connection, "add", 4, values, sizes, kBinary, 0) == 0)
    Die(PQerrorMessage(connection));
}

}  // namespace

Sender ConnectPostgres(const std::string& address, size_t depth) {
  const std::string uri = "postgresql://tester@" + address + "/postgres?sslmode=disable&gssencmode=disable";
  const std::shared_ptr<PGconn> owner(PQconnectdb(uri.c_str()), PQfinish);
  PGconn* const connection = owner.get();
  if (PQstatus(connection) != CONNECTION_OK) Die(PQerrorMessage(connection));
  Expect(connection, PQprepare(connection, "add", "INSERT INTO events VALUES ($1, $2, $3, $4)", 0, nullptr),
         PGRES_COMMAND_OK);
  const bool is_pipelined = depth > 1;
  if (is_pipelined && PQenterPipelineMode(connection) == 0) Die(PQerrorMessage(connection));
  return [owner, connection, depth, is_pipelined](Meter& meter) {
    while (true) {
      for (Event event; meter.in_flight() < depth && meter.Next(event);) {
        Send(connection, event);
        // In a pipeline, it is the sync that ends a transaction.
        if (is_pipelined && PQpipelineSync(connection) == 0) Die(PQerrorMessage(connection));
      }
      if (meter.in_flight() == 0) return;
      Expect(connection, PQgetResult(connection), PGRES_COMMAND_OK);
      PQclear(PQgetResult(connection));  // The null that ends a statement's results.
      if (is_pipelined) Expect(connection, PQgetResult(connection), PGRES_PIPELINE_SYNC);
      meter.Answered();
    }
  };
}

}  // namespace headrace::bench
