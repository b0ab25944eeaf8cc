// Finding the sample data that is kept outside the repository.
#pragma once

#include <cstdlib>
#include <filesystem>

#include <gtest/gtest.h>

namespace headrace::test {

// `./dev` sets HEADRACE_SHARED to the folder `shared` beside the checkout.
inline std::filesystem::path SharedFolder() {
  const char* folder = std::getenv("HEADRACE_SHARED");
  return folder != nullptr ? folder : "../shared";
}

}  // namespace headrace::test

#define SKIP_WITHOUT_SHARED_DATA()                                \
  if (!std::filesystem::exists(::headrace::test::SharedFolder())) \
  GTEST_SKIP() << "no sample data at " << ::headrace::test::SharedFolder()
