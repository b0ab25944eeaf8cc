// Sends each line of standard input as a row of opaque bytes. It links the client alone.
//
//   example_receive 127.0.0.1:7420 &
//   seq 3 | send_lines 127.0.0.1:7420
#include <iostream>
#include <string>

#include "headrace/client.h"

namespace {

absl::StatusOr<headrace::Receipt> SendLines(const std::string& address) {
  auto client = headrace::Client::Connect({.address = address});
  if (!client.ok()) return client.status();
  auto stream = (*client)->OpenStream({.table = "lines", .format = "text"});
  if (!stream.ok()) return stream.status();

  auto producer = (*stream)->NewProducer();
  for (std::string line; std::getline(std::cin, line);) {
    // An append that fails also fails Commit.
    if (!producer->Append(headrace::Chunk::FromString(/*rows=*/1, line)).ok()) break;
  }
  return (*stream)->Commit();
}

}  // namespace

int main(int argc, char** argv) {
  const auto receipt = SendLines(argc > 1 ? argv[1] : "127.0.0.1:7420");
  if (!receipt.ok()) {
    std::cerr << receipt.status().message() << '\n';
    return 1;
  }
  std::cout << "committed " << receipt->rows << " rows\n";
  return 0;
}
