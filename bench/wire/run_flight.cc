#include <atomic>

#include <arrow/flight/client.h>
#include <arrow/flight/server.h>
#include <arrow/record_batch.h>

#include "columnar/arrow_status.h"
#include "columnar/validate.h"
#include "contenders.h"

namespace headrace::bench {
namespace {

namespace flight = arrow::flight;

class NullServer final : public flight::FlightServerBase {
 public:
  uint64_t rows() const { return rows_; }

  arrow::Status DoPut(const flight::ServerCallContext&, std::unique_ptr<flight::FlightMessageReader> reader,
                      std::unique_ptr<flight::FlightMetadataWriter>) override {
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const flight::FlightStreamChunk chunk, reader->Next());
      if (chunk.data == nullptr) return arrow::Status::OK();
      // Our validator rather than Arrow's slower ValidateFull, so that only the transports differ.
      Require(columnar::ValidateBatch(*chunk.data));
      rows_ += chunk.data->num_rows();
    }
  }

 private:
  std::atomic<uint64_t> rows_ = 0;
};

flight::Location LocalPort(int port) {
  return Unwrap(FromArrow(flight::Location::ForGrpcTcp("127.0.0.1", port)));
}

}  // namespace

Sample RunFlight(const ArrowWork& work, int streams) {
  NullServer server;
  Require(FromArrow(server.Init(flight::FlightServerOptions(LocalPort(0)))));
  flight::FlightClientOptions options = flight::FlightClientOptions::Defaults();
  options.generic_options.emplace_back("grpc.enable_http_proxy", 0);
  std::vector<std::unique_ptr<flight::FlightClient>> clients;
  for (int i = 0; i < streams; ++i) {
    clients.push_back(Unwrap(FromArrow(flight::FlightClient::Connect(LocalPort(server.port()), options))));
    // gRPC connects on the first call. That this one is not implemented does not matter.
    static_cast<void>(clients.back()->ListActions());
  }

  std::atomic<size_t> next = 0;
  const Sample sample = Measure([&] {
    InParallel(streams, [&](int stream) {
      auto put =
          Unwrap(FromArrow(clients[stream]->DoPut(flight::FlightDescriptor::Command("bench"), work.schema)));
      for (size_t chunk = next++; chunk < work.chunks.size(); chunk = next++) {
        Require(FromArrow(put.writer->WriteRecordBatch(*work.chunks[chunk])));
      }
      Require(FromArrow(put.writer->Close()));
    });
  });
  Require(server.rows() == work.rows, "Flight delivered the wrong number of rows");
  clients.clear();
  Require(FromArrow(server.Shutdown()));
  return sample;
}

}  // namespace headrace::bench
