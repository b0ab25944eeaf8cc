// Assertions on absl::Status and absl::StatusOr.
#pragma once

#include <string>
#include <utility>

#include <gtest/gtest.h>

#include "base/status.h"

namespace headrace::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

inline testing::AssertionResult IsOk(const absl::Status& status) {
  return status.ok() ? testing::AssertionSuccess() : testing::AssertionFailure() << status;
}

inline testing::AssertionResult FailsWith(const absl::Status& status, const std::string& text) {
  if (!status.ok() && MessageOf(status).find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "wanted an error with \"" << text << "\", got " << status;
}

}  // namespace headrace::test

#define EXPECT_OK(result) EXPECT_TRUE(::headrace::test::IsOk(::headrace::test::StatusOf(result)))
#define ASSERT_OK(result) ASSERT_TRUE(::headrace::test::IsOk(::headrace::test::StatusOf(result)))

// Expects an error whose message contains `text`.
#define EXPECT_ERROR(result, text) \
  EXPECT_TRUE(::headrace::test::FailsWith(::headrace::test::StatusOf(result), text))

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN_(result, target, expression) \
  auto result = (expression);                             \
  ASSERT_OK(result);                                      \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSERT_OK_AND_ASSIGN(target, expression) \
  ASSERT_OK_AND_ASSIGN_(HEADRACE_JOIN(result_, __LINE__), target, expression)
