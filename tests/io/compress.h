// Compressed input for tests.
#pragma once

#include <string>

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>
#include <gtest/gtest.h>

namespace headrace::test {

inline std::string Compress(arrow::Compression::type type, const std::string& text) {
  const auto codec = *arrow::util::Codec::Create(type);
  const auto out = *arrow::io::BufferOutputStream::Create();
  const auto stream = *arrow::io::CompressedOutputStream::Make(codec.get(), out);
  EXPECT_TRUE(stream->Write(text).ok() && stream->Close().ok());
  return (*out->Finish())->ToString();
}

}  // namespace headrace::test
