// An engine that has ArrowArrays loads them into a lake, and links no Arrow library.
//
//   example_light_client ADDRESS
#include <cstdint>
#include <iostream>
#include <numeric>
#include <vector>

#include "headrace/client.h"

// An engine has these two from its own copy of the Arrow C Data Interface.
struct ArrowSchema {
  const char *format = nullptr, *name = nullptr, *metadata = nullptr;
  int64_t flags = 0, n_children = 0;
  ArrowSchema **children = nullptr, *dictionary = nullptr;
  void (*release)(ArrowSchema*) = [](ArrowSchema* self) { self->release = nullptr; };
  void* private_data = nullptr;
};

struct ArrowArray {
  int64_t length = 0, null_count = 0, offset = 0, n_buffers = 0, n_children = 0;
  const void** buffers = nullptr;
  ArrowArray **children = nullptr, *dictionary = nullptr;
  void (*release)(ArrowArray*) = [](ArrowArray* self) { self->release = nullptr; };
  void* private_data = nullptr;
};

namespace {

// Stands for the engine's query: one column, with the numbers from 0 to `rows` - 1.
ArrowArray Numbers(int64_t rows) {
  struct Memory {
    std::vector<int64_t> values;
    const void* buffers[2] = {};
    ArrowArray column = {};
    ArrowArray* columns[1] = {&column};
  };
  auto* const memory = new Memory{std::vector<int64_t>(rows)};
  std::iota(memory->values.begin(), memory->values.end(), 0);
  memory->buffers[1] = memory->values.data();
  memory->column = {.length = rows, .n_buffers = 2, .buffers = memory->buffers};
  const auto release = [](ArrowArray* self) {
    delete static_cast<Memory*>(self->private_data);
    self->release = nullptr;
  };
  return {.length = rows,
          .n_buffers = 1,
          .n_children = 1,
          .buffers = memory->buffers,
          .children = memory->columns,
          .release = release,
          .private_data = memory};
}

absl::StatusOr<headrace::Receipt> Load(headrace::Client& client, const ArrowSchema& schema,
                                       ArrowArray array) {
  const auto encoder = headrace::ArrowEncoder::Make(schema);
  if (!encoder.ok()) return encoder.status();
  const auto stream = client.OpenStream(
      {.table = "numbers", .format = std::string(headrace::kArrowFormat), .schema = encoder->schema()});
  if (!stream.ok()) return stream.status();

  const auto producer = (*stream)->NewProducer();
  const auto chunks = encoder->Encode(array, producer->max_chunk_bytes());
  if (!chunks.ok()) return chunks.status();
  for (const headrace::Chunk& chunk : *chunks) {
    // An append that fails also fails Commit.
    if (!producer->Append(chunk).ok()) break;
  }
  return (*stream)->Commit();
}

}  // namespace

int main(int argc, char** argv) {
  ArrowSchema column = {.format = "l", .name = "n"};
  ArrowSchema* columns[] = {&column};
  const ArrowSchema schema = {.format = "+s", .n_children = 1, .children = columns};

  const auto client = headrace::Client::Connect({.address = argc > 1 ? argv[1] : "127.0.0.1:7420"});
  const auto receipt = client.ok() ? Load(**client, schema, Numbers(3'000'000)) : client.status();
  if (!receipt.ok()) {
    std::cerr << receipt.status().message() << '\n';
    return 1;
  }
  std::cout << "committed " << receipt->rows << " rows\n";
}
