// fuzz NAME CORPUS [LIBFUZZER OPTION...] writes the target's samples into the folder CORPUS, and fuzzes it.
#include <cstdint>
#include <fstream>
#include <iostream>

#include "fuzz/fuzz.h"

extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const uint8_t*, size_t));

int main(int argc, char** argv) {
  static void (*run)(std::string_view) = nullptr;
  for (const headrace::test::FuzzTarget& target : headrace::test::FuzzTargets()) {
    if (argc == 1) std::cout << target.name << '\n';
    if (argc < 3 || target.name != argv[1]) continue;
    run = target.run;
    int number = 0;
    for (const std::string& sample : target.samples()) {
      std::ofstream(std::string(argv[2]) + "/sample-" + std::to_string(number++), std::ios::binary) << sample;
    }
  }
  if (argc == 1) return 0;
  if (run == nullptr) {
    std::cerr << "usage: fuzz [NAME CORPUS [OPTION...]]; without arguments it lists the names\n";
    return 2;
  }
  argv[1] = argv[0];
  --argc;
  ++argv;
  return LLVMFuzzerRunDriver(&argc, &argv, [](const uint8_t* data, size_t size) {
    run({reinterpret_cast<const char*>(data), size});
    return 0;
  });
}
