#include "headrace/sink.h"

#include <utility>

#include "sink/errors.h"
#include "sink/function_writer.h"

namespace headrace {
namespace {

using sink::Lacks;
using WriteFunction = std::function<absl::Status(const LoadSpec&, Batch&)>;

class FunctionInsert final : public Insert {
 public:
  FunctionInsert(const WriteFunction& write, LoadSpec spec) : write_(write), spec_(std::move(spec)) {}
  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
    return std::make_unique<sink::FunctionWriter>(
        [this](Batch& batch, const Waker&) { return write_(spec_, batch); });
  }
  absl::Status Commit(std::span<PendingLoad>, const Waker&) override { return absl::OkStatus(); }

 private:
  const WriteFunction& write_;
  LoadSpec spec_;
};

class FunctionSink final : public Sink {
 public:
  explicit FunctionSink(WriteFunction write) : write_(std::move(write)) {}
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker&) override {
    return std::make_unique<FunctionInsert>(write_, context.spec);
  }

 private:
  WriteFunction write_;
};

}  // namespace

absl::Status Insert::Prepare(PendingLoad&, absl::Time, const Waker&) { return Lacks("prepared loads"); }

absl::StatusOr<TableSchema> Sink::Describe(const std::string&) { return Lacks("describing tables"); }

absl::StatusOr<LoadState> Sink::Lookup(const std::string&, const std::string&) { return Lacks("labels"); }

absl::StatusOr<std::vector<LoadState>> Sink::LookupParts(const std::string&,
                                                         const std::vector<std::string>&) {
  return Lacks("recording which files it has loaded");
}

void Sink::WhenVisible(const std::string&, const std::string&,
                       std::function<void(absl::StatusOr<Receipt>)> done) {
  std::exchange(done, nullptr)(Lacks("waiting until a load is visible"));
}

absl::StatusOr<std::optional<std::string>> Sink::ReadPosition(const std::string&, const std::string&) {
  return Lacks("positions");
}

absl::StatusOr<std::vector<Receipt>> Sink::CommitPrepared(const std::string&,
                                                          const std::vector<std::string>&) {
  return Lacks("prepared loads");
}

absl::Status Sink::AbortPrepared(const std::string&, const std::string&) { return Lacks("prepared loads"); }

absl::StatusOr<std::vector<LoadState>> Sink::ListPrepared(const std::string&) {
  return Lacks("prepared loads");
}

std::shared_ptr<Sink> MakeSink(WriteFunction write) {
  return std::make_shared<FunctionSink>(std::move(write));
}

}  // namespace headrace
