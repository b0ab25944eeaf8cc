// Brings a lake up to date with a PostgreSQL database, in this process and with no server in between.
//
//   example_replicate postgresql://etl@db1/shop ./lake
#include "headrace/replicate.h"

#include <iostream>
#include <string>

#include "headrace/lake.h"
#include "headrace/server.h"

namespace {

absl::StatusOr<headrace::ReplicationProgress> CatchUp(const std::string& uri, const std::string& folder) {
  const auto lake = headrace::Lake::Open(folder, {.create_if_missing = true});
  if (!lake.ok()) return lake.status();
  const auto server = headrace::Server::Start((*lake)->sink(), {.listen = ""});
  if (!server.ok()) return server.status();
  return headrace::Replicate(**server, {.from = uri, .until_caught_up = true});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: example_replicate URI LAKE\n";
    return 2;
  }
  const absl::StatusOr<headrace::ReplicationProgress> end = CatchUp(argv[1], argv[2]);
  if (!end.ok()) {
    std::cerr << end.status().message() << '\n';
    return 1;
  }
  std::cout << end->rows_copied << " rows copied, and " << end->changes << " changes applied\n";
}
