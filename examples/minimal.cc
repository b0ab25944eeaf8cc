// The smallest client and server: lines of text go in at one end and are printed at the other.
#include <iostream>

#include "headrace/client.h"
#include "headrace/server.h"

namespace {

absl::Status Run() {
  auto sink = headrace::MakeSink([](const headrace::LoadSpec& load, headrace::Batch& batch) {
    for (const headrace::Chunk& chunk : batch.chunks)
      std::cout << load.table << ": " << chunk.ranges[0] << '\n';
    return absl::OkStatus();
  });
  auto server = headrace::Server::Start(sink, {.listen = "127.0.0.1:0"});
  if (!server.ok()) return server.status();

  auto client = headrace::Client::Connect({.address = (*server)->address()});
  if (!client.ok()) return client.status();
  auto stream = (*client)->OpenStream({.table = "greetings"});
  if (!stream.ok()) return stream.status();

  auto producer = (*stream)->NewProducer();
  for (const char* line : {"hello", "world"}) {
    // An append that fails also fails Commit, so it is enough to check there.
    producer->Append(headrace::Chunk::FromString(/*rows=*/1, line)).IgnoreError();
  }
  auto receipt = (*stream)->Commit();
  if (receipt.ok()) std::cout << "committed " << receipt->rows << " rows\n";
  return receipt.status();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
