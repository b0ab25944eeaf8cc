// A database whose every call may fail, throw or block, as the dice say.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "headrace/sink.h"
#include "simulation/dice.h"
#include "sink/admission.h"

namespace headrace::test {

// Each chunk is one row, which is a number. For one thread.
class FaultySink : public Sink {
 public:
  static constexpr uint64_t kBadRow = UINT64_MAX;  // Write refuses it.

  // `faults` counts them by call and kind.
  FaultySink(Dice& dice, std::map<std::string, uint64_t>& faults);

  Capabilities capabilities() const override { return capabilities_; }
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) override;
  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override;

  std::vector<uint64_t> rows;  // In the order of their commits.
  sink::Admission stored;
  std::vector<Waker> wakers;  // Of the calls that were blocked.
  int open_inserts = 0;
  absl::Status misuse;  // Set if a caller breaks the contract of the sink interface.

 private:
  class FaultyInsert;
  class FaultyWriter;

  // Only a call that has a waker may be blocked.
  absl::Status MaybeFail(const std::string& call, const Waker& waker = {});
  void Require(bool condition, const char* what);

  Dice& dice_;
  std::map<std::string, uint64_t>& faults_;
  const uint64_t fault_rarity_;
  Capabilities capabilities_;
};

}  // namespace headrace::test
