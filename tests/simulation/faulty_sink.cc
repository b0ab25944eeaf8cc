#include "simulation/faulty_sink.h"

#include <cstring>
#include <stdexcept>

#include "base/status.h"

namespace headrace::test {

class FaultySink::FaultyInsert : public Insert {
 public:
  explicit FaultyInsert(FaultySink& owner) : sink(owner) { ++sink.open_inserts; }
  ~FaultyInsert() override {
    --sink.open_inserts;
    sink.Require(endings_ == 1, "an insert must be either committed or aborted, once");
  }

  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override;

  absl::Status Commit(std::span<PendingLoad> loads, const Waker& waker) override {
    sink.Require(unclosed_writers == 0, "Commit came before Close");
    sink.Require(loads.size() == 1 || sink.capabilities_.merged_commits, "loads were merged without leave");
    HEADRACE_RETURN_IF_ERROR(sink.MaybeFail("Commit", waker));
    for (PendingLoad& load : loads) {
      if (auto answer = sink.capabilities_.labels ? sink.stored.Admit(load) : std::nullopt) {
        sink::SetAnswer(load, *std::move(answer));
        continue;
      }
      for (uint64_t row = 0; row < load.receipt.rows; ++row)
        sink.rows.push_back(rows.at(load.first_row + row));
    }
    if (!sink.MaybeFail("after Commit").ok()) return UnknownOutcomeError("the answer was lost");
    ++endings_;
    return absl::OkStatus();
  }

  void Abort(const absl::Status& /*cause*/) override {
    ++endings_;
    sink.MaybeFail("Abort").IgnoreError();
  }

  FaultySink& sink;
  std::map<uint64_t, uint64_t> rows;  // By their place.
  int unclosed_writers = 0;

 private:
  int endings_ = 0;
};

class FaultySink::FaultyWriter : public Writer {
 public:
  explicit FaultyWriter(FaultyInsert& insert) : insert_(insert) { ++insert_.unclosed_writers; }

  absl::Status Write(Batch& batch, const Waker& waker) override {
    HEADRACE_RETURN_IF_ERROR(insert_.sink.MaybeFail("Write", waker));
    for (uint64_t place = batch.first_row; const Chunk& chunk : batch.chunks) {
      uint64_t row = 0;
      std::memcpy(&row, chunk.ranges[0].data(), sizeof row);
      if (row == kBadRow) return RefusedError("a bad row");
      insert_.sink.Require(insert_.rows.emplace(place++, row).second, "a batch was written twice");
    }
    return absl::OkStatus();
  }

  absl::Status Close() override {
    HEADRACE_RETURN_IF_ERROR(insert_.sink.MaybeFail("Close"));
    --insert_.unclosed_writers;
    return absl::OkStatus();
  }

 private:
  FaultyInsert& insert_;
};

absl::StatusOr<std::unique_ptr<Writer>> FaultySink::FaultyInsert::NewWriter() {
  HEADRACE_RETURN_IF_ERROR(sink.MaybeFail("NewWriter"));
  return std::make_unique<FaultyWriter>(*this);
}

FaultySink::FaultySink(Dice& dice, std::map<std::string, uint64_t>& faults)
    : dice_(dice),
      faults_(faults),
      fault_rarity_(dice.OneIn(4) ? 1'000'000 : 5 + dice.Below(30)),
      capabilities_{.labels = !dice.OneIn(4), .merged_commits = dice.OneIn(2)} {}

absl::StatusOr<std::unique_ptr<Insert>> FaultySink::Begin(const InsertContext& /*context*/,
                                                          const Waker& waker) {
  HEADRACE_RETURN_IF_ERROR(MaybeFail("Begin", waker));
  return std::make_unique<FaultyInsert>(*this);
}

absl::StatusOr<LoadState> FaultySink::Lookup(const std::string& /*table*/, const std::string& label) {
  HEADRACE_RETURN_IF_ERROR(MaybeFail("Lookup"));
  const auto found = stored.labels.find(label);
  return found == stored.labels.end() ? LoadState() : found->second;
}

absl::Status FaultySink::MaybeFail(const std::string& call, const Waker& waker) {
  // Often, since that is when another server gets in between.
  if (waker && dice_.OneIn(3)) {
    ++faults_[call + " blocks"];
    wakers.push_back(waker);
    return Blocked();
  }
  if (!dice_.OneIn(fault_rarity_)) return absl::OkStatus();
  const bool throws = dice_.OneIn(2);
  ++faults_[call + (throws ? " throws" : " fails")];
  if (throws) throw std::runtime_error("a fault");
  return dice_.OneIn(2) ? absl::InternalError("a fault") : UnknownOutcomeError("a fault");
}

void FaultySink::Require(bool condition, const char* what) {
  if (!condition) misuse.Update(absl::InternalError(what));
}

}  // namespace headrace::test
