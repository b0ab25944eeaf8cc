#include "python_waiter.h"

#include <duckdb/main/config.hpp>
#include <thread>

namespace headrace::duck {
namespace {

constexpr int kReferencesOfQuery = 2;  // Those of the waiter, and of the result's collector.

bool IsPython(duckdb::ClientContext& context) {
  duckdb::Value api;
  return context.TryGetCurrentSetting("duckdb_api", api) && api.ToString().starts_with("python");
}

}  // namespace

PythonWaiter::PythonWaiter(duckdb::ClientContext& context, long references_before)
    : context_(context.shared_from_this()),
      references_with_waiter_(IsPython(context) ? references_before + kReferencesOfQuery : 0),
      due_(std::chrono::steady_clock::now() + std::chrono::seconds(5)) {}

long PythonWaiter::CountReferences(duckdb::ClientContext& context) {
  const duckdb::weak_ptr<duckdb::ClientContext> weak = context.shared_from_this();
  return weak.use_count();
}

bool PythonWaiter::HasLeft() {
  const bool had_come = has_come_;
  if (context_.use_count() < references_with_waiter_)
    return had_come || std::chrono::steady_clock::now() > due_;
  has_come_ = true;
  return false;
}

bool PythonWaiter::HasSurelyLeft() {
  while (!has_come_ && !HasLeft()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return HasLeft();
}

}  // namespace headrace::duck
