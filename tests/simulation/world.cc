#include "simulation/world.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <ranges>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "ingest/limits.h"
#include "server/core/intake.h"
#include "server/native/frames.h"
#include "simulation/host.h"
#include "simulation/parking_engine.h"
#include "support/raw_peer.h"
#include "wire/convert.h"
#include "wire/frame.h"

namespace headrace::test {
namespace {

using server::Intake;

constexpr int kLinks = 3;
constexpr int kMaxSteps = 2'000'000;

absl::Status Broken(const std::string& what) { return absl::InternalError(what); }

// The server's side of a stream, and its sink.
struct Receiver {
  std::optional<Intake> intake;
  bool ordered = true;
  int stuck_for = 0;                   // Other streams that must finish before this sink releases anything.
  std::vector<server::Charge> let_go;  // By the engine, and not yet returned to the intake.
  std::vector<server::ReadyBatch> writing;
  std::unique_ptr<ParkingEngine> engine;  // If set, it is the sink.
  std::optional<Intake::SpillJob> disk_job;
  std::map<server::Stamp, std::vector<std::string>> disk;
  std::vector<uint64_t> rows;
  uint64_t batches = 0;
  std::optional<uint64_t> fails_after;  // So many more steps of the sink.
  bool ended = false;
  bool failed = false;
};

struct Link {
  FrameCollector up;
  std::deque<pb::Frame> down;
  std::optional<bool> admitted;  // Set while the payload of the first frame in `up` is on its way.
};

class World {
 public:
  World(uint64_t seed, Coverage& coverage) : dice_(seed), coverage_(coverage) {
    const uint64_t streams = 1 + dice_.Below(dice_.OneIn(5) ? 12 : 3);
    for (uint64_t id = 0; id < streams; ++id) hosts_.emplace_back(id, shared_, dice_, client_holds_);
    receivers_.resize(streams);
    shared_.max_message_bytes = ledger_.plan().max_message_bytes;
    shared_.wire_version = wire::kVersion;
  }

  absl::Status Run() {
    for (int step = 0; step < kMaxSteps; ++step) {
      HEADRACE_RETURN_IF_ERROR(step == pause_at_ ? Pause() : StepAndCheck());
      if (step % 64 == 0 && std::ranges::all_of(hosts_, &Host::ended)) return CheckEnding();
    }
    return Broken("a stream did not finish");
  }

 private:
  server::MemoryPlan RandomPlan() {
    const size_t message = 1024 + dice_.Below(1024);
    const size_t credit = dice_.Below(dice_.OneIn(2) ? 3 * message : 40 * message);
    return {.credit_bytes = credit,
            .small_load_bytes = credit / 4,
            .max_message_bytes = message,
            .slots = 1 + static_cast<int>(dice_.Below(3)),
            .spill_bytes = UINT32_MAX};
  }

  absl::Status StepAndCheck() {
    HEADRACE_RETURN_IF_ERROR(Step());
    if (!shared_.due.empty()) {
      for (const Waker& waker : std::exchange(shared_.due, {})) waker();
    }
    shared_.done.clear();
    return CheckBudgets();
  }

  // The hosts stop calling, and the rest goes on until no stream that has sent all it has keeps any credit.
  absl::Status Pause() {
    hosts_pause_ = true;
    const auto keeps_credit = [&](uint64_t id) {
      const Receiver& receiver = receivers_[id];
      return receiver.intake && !receiver.ended && receiver.intake->unspent_credit() > 0 &&
             hosts_[id].sender().is_all_acknowledged();
    };
    for (int step = 0; step < kMaxSteps; ++step) {
      if (std::ranges::none_of(std::views::iota(size_t{0}, hosts_.size()), keeps_credit)) {
        coverage_.pauses += step > 0 ? 1 : 0;
        hosts_pause_ = false;
        return absl::OkStatus();
      }
      HEADRACE_RETURN_IF_ERROR(StepAndCheck());
    }
    return Broken("an idle stream kept its credit");
  }

  // A small load comes, or the last one has committed.
  absl::Status SmallLoadComesOrGoes(uint64_t id) {
    if (small_load_ > 0) {
      ledger_.ReturnForSmallLoad(std::exchange(small_load_, 0));
      return Balance(id);
    }
    const size_t charge = dice_.Below(ledger_.plan().credit_bytes / 2 + 1);
    if (ledger_.TryTakeForSmallLoad(charge)) {
      small_load_ = charge;
    } else if (charge <= ledger_.plan().small_load_bytes) {
      return Broken("streams shut out a small load");
    }
    return absl::OkStatus();
  }

  absl::Status Step() {
    const uint64_t id = dice_.Below(hosts_.size());
    const int link = static_cast<int>(dice_.Below(kLinks));
    // One connection is much slower than the others, so that messages overtake each other by far.
    const bool moves = link > 0 || dice_.OneIn(8);
    switch (dice_.Below(10)) {
      case 0:
      case 1:
        if (!hosts_pause_) hosts_[id].Step();
        return hosts_[id].failure() == FailureOf(id) ? absl::OkStatus() : hosts_[id].failure();
      case 2:
        return ClientSends(hosts_[id].sender(), link);
      case 3:
      case 4:
        return moves ? ServerReceives(link) : absl::OkStatus();
      case 5:
      case 6:
        if (auto& down = links_[link]->down; moves && !down.empty()) {
          hosts_[down.front().stream()].sender().OnFrame(down.front());
          down.pop_front();
        }
        return absl::OkStatus();
      case 7:
      case 8:
        return dice_.OneIn(sink_slowness_) ? SinkWorks(id) : absl::OkStatus();
      default:
        if (dice_.OneIn(cut_rarity_)) Cut(link);
        now_ += absl::Milliseconds(20);
        hosts_[id].sender().Tick(now_);
        if (!hosts_[id].sender().ended()) hosts_[id].sender().SealGathered();
        return receivers_[id].intake ? SmallLoadComesOrGoes(id) : absl::OkStatus();
    }
  }

  absl::Status ClientSends(client::Sender& sender, int link) {
    if (!sender.has_output()) return absl::OkStatus();
    sender.Pull(link, writer_);
    size_t written = 0;
    for (const iovec& range : writer_.Next()) {
      HEADRACE_RETURN_IF_ERROR(
          links_[link]->up.Feed({static_cast<const char*>(range.iov_base), range.iov_len}));
      written += range.iov_len;
    }
    writer_.Written(written);
    return absl::OkStatus();
  }

  void Cut(int link) {
    ++coverage_.cuts;
    // The server may still read what was under way, after the client has sent it again elsewhere.
    if (dice_.OneIn(2)) links_[link] = std::make_unique<Link>();
    links_[link]->down.clear();
    for (Host& host : hosts_) host.sender().OnLinkLost(link);
  }

  void Tell(uint64_t id, int link, std::optional<uint64_t> held = std::nullopt) {
    pb::Frame& frame = links_[link]->down.emplace_back();
    frame.set_stream(id);
    if (receivers_[id].ended) {
      frame.mutable_ended()->mutable_receipt();
      if (receivers_[id].failed) *frame.mutable_ended()->mutable_error() = wire::ToWire(FailureOf(id));
      return;
    }
    server::FillAck(receivers_[id].intake->credit(), *frame.mutable_ack());
    if (held) frame.mutable_ack()->add_numbers(*held);
  }

  Chunk Hold(std::string_view bytes) {
    server_holds_ += bytes.size();
    const std::shared_ptr<std::string> copy(new std::string(bytes), [this](const std::string* held) {
      server_holds_ -= held->size();
      delete held;
    });
    return {.rows = 1, .ranges = {*copy}, .owner = copy};
  }

  void Open(uint64_t id) {
    Receiver& receiver = receivers_[id];
    receiver.ordered = hosts_[id].order() != Order::kUnordered && !dice_.OneIn(8);
    receiver.intake.emplace(ledger_, receiver.ordered, 1 + dice_.Below(6000));
    if (dice_.OneIn(4)) {
      receiver.engine = std::make_unique<ParkingEngine>(dice_);
      return;
    }
    if (dice_.OneIn(6)) receiver.fails_after = dice_.Below(200);
    // Slots must outnumber stuck sinks. The client's room for heads is as large as one chunk, so it needs
    // more.
    if (id == 0 && ledger_.plan().slots > 1 &&
        shared_.memory.max_charge() >= 16 * shared_.max_message_bytes) {
      receiver.stuck_for = static_cast<int>(hosts_.size()) - 1;
      coverage_.runs_with_stuck_sinks += receiver.stuck_for > 0 ? 1 : 0;
    }
  }

  absl::Status ServerReceives(int index) {
    Link& link = *links_[index];
    if (link.up.frames.empty()) return absl::OkStatus();
    const auto [frame, payload] = link.up.frames.front();
    const uint64_t id = frame.stream();
    Receiver& receiver = receivers_[id];
    if (frame.has_data() && !receiver.ended && !link.admitted) {
      HEADRACE_ASSIGN_OR_RETURN(link.admitted, receiver.intake->Admit(server::MessageFrom(frame.data())));
      coverage_.duplicates += *link.admitted ? 0 : 1;
      return Balance(id);
    }
    link.up.frames.pop_front();
    const bool admitted = std::exchange(link.admitted, std::nullopt).value_or(false);
    if (receiver.ended) {
      Tell(id, index);
      return absl::OkStatus();
    }
    if (frame.has_open() && !receiver.intake) Open(id);
    if (frame.has_open() || frame.has_resume()) {
      link.down.emplace_back().set_stream(id);
      link.down.back().mutable_opened();
      Tell(id, index);
    }
    if (frame.has_loan_request())
      receiver.intake->OnLoanRequest(frame.loan_request().serial(),
                                     server::LoanRequestFrom(frame.loan_request()));
    if (frame.has_refund()) {
      HEADRACE_RETURN_IF_ERROR(receiver.intake->OnRefund(frame.refund().credit()));
      ++coverage_.refunds;
    }
    if (frame.has_finalize())
      HEADRACE_RETURN_IF_ERROR(receiver.intake->OnFinalize(server::TotalsFrom(frame.finalize())));
    if (admitted) {
      std::vector<Chunk> chunks;
      size_t at = 0;
      for (const auto& chunk : frame.data().chunks()) {
        chunks.push_back(Hold(std::string_view(payload).substr(at, chunk.bytes())));
        at += ingest::Aligned(chunk.bytes());
      }
      HEADRACE_RETURN_IF_ERROR(
          receiver.intake->Accept(server::MessageFrom(frame.data()), std::move(chunks)).status());
      coverage_.loans += frame.data().on_loan() ? 1 : 0;
    }
    if (frame.has_data()) Tell(id, index, frame.data().number());
    return Balance(id);
  }

  // As the server does it: this stream, and then only those that said they need room.
  absl::Status Balance(uint64_t changed) {
    std::vector<uint64_t> due = {changed};
    for (uint64_t returns = UINT64_MAX; !due.empty();) {
      for (uint64_t id : std::exchange(due, {})) {
        Receiver& receiver = receivers_[id];
        if (receiver.ended) continue;
        HEADRACE_RETURN_IF_ERROR(receiver.intake->Balance());
        if (receiver.intake->TakeCreditUpdate()) Tell(id, static_cast<int>(dice_.Below(kLinks)));
        if (auto job = receiver.intake->TakeSpillJob()) {
          if (receiver.disk_job) return Broken("two disk jobs at once");
          receiver.disk_job = std::move(job);
        }
      }
      if (std::exchange(returns, ledger_.returns()) == ledger_.returns()) break;
      for (uint64_t id = 0; id < receivers_.size(); ++id) {
        if (receivers_[id].intake && receivers_[id].intake->needs_room()) due.push_back(id);
      }
    }
    return absl::OkStatus();
  }

  absl::Status DiskWorks(Receiver& receiver) {
    const Intake::SpillJob job = *std::exchange(receiver.disk_job, std::nullopt);
    std::vector<Chunk> read_back;
    if (job.chunks.empty()) {
      for (const std::string& bytes : receiver.disk.at(job.stamp)) read_back.push_back(Hold(bytes));
    }
    for (const Chunk& chunk : job.chunks) receiver.disk[job.stamp].emplace_back(chunk.ranges[0]);
    coverage_.spills += job.chunks.size();
    return receiver.intake->SpillDone(std::move(read_back));
  }

  absl::Status FailureOf(uint64_t id) const {
    return receivers_[id].failed ? absl::DataLossError("the sink failed") : absl::OkStatus();
  }

  // As the server does it: the intake closes first, and the sink lets go of its batches later.
  void FailSink(uint64_t id) {
    Receiver& receiver = receivers_[id];
    ++coverage_.failed_sinks;
    receiver.intake->Close();
    receiver.disk_job.reset();
    for (const server::ReadyBatch& batch : std::exchange(receiver.writing, {}))
      receiver.intake->Release(batch.charge);
    receiver.ended = receiver.failed = true;
    Tell(id, static_cast<int>(dice_.Below(kLinks)));
  }

  // Offers the next batch to the engine, runs its tasks, and returns the memory that they have let go of.
  absl::Status EngineWorks(Receiver& receiver) {
    if (!receiver.writing.empty()) {
      server::ReadyBatch& next = receiver.writing.front();
      const auto let_go = [&receiver, charge = next.charge](const void*) {
        receiver.let_go.push_back(charge);
      };
      if (next.batch.reservation == nullptr) next.batch.reservation = Reservation(&receiver, let_go);
      if (receiver.engine->Offer(next.batch)) receiver.writing.erase(receiver.writing.begin());
    }
    for (int i = 0; i < 8; ++i) HEADRACE_RETURN_IF_ERROR(receiver.engine->Step());
    for (const server::Charge& charge : std::exchange(receiver.let_go, {})) receiver.intake->Release(charge);
    return absl::OkStatus();
  }

  absl::Status SinkWorks(uint64_t id) {
    Receiver& receiver = receivers_[id];
    if (!receiver.intake || receiver.ended) return absl::OkStatus();
    Intake& intake = *receiver.intake;
    const bool stuck = std::ranges::count_if(receivers_, &Receiver::ended) < receiver.stuck_for;
    if (receiver.engine) {
      HEADRACE_RETURN_IF_ERROR(EngineWorks(receiver));
      HEADRACE_RETURN_IF_ERROR(Balance(id));
    }
    if (receiver.fails_after && (*receiver.fails_after)-- == 0) {
      FailSink(id);
    } else if (receiver.disk_job && dice_.OneIn(2)) {
      HEADRACE_RETURN_IF_ERROR(DiskWorks(receiver));
    } else if (!receiver.writing.empty() && !receiver.engine && !stuck && dice_.OneIn(2)) {
      std::swap(receiver.writing[dice_.Below(receiver.writing.size())], receiver.writing.back());
      intake.Release(receiver.writing.back().charge);
      receiver.writing.pop_back();
    } else if (receiver.writing.size() < 3 && intake.has_ready()) {
      const Batch& batch = receiver.writing.emplace_back(*intake.Claim()).batch;
      if (batch.ordinal != receiver.batches++ || batch.first_row != receiver.rows.size())
        return Broken("misnumbered");
      for (const Chunk& chunk : batch.chunks)
        std::memcpy(&receiver.rows.emplace_back(), chunk.ranges[0].data(), 8);
    } else if (intake.lingering() && dice_.OneIn(4)) {
      intake.Flush();
    } else if (intake.drained() && receiver.writing.empty() && !receiver.disk_job && !stuck) {
      HEADRACE_RETURN_IF_ERROR(intake.CheckDelivered());
      if (receiver.engine) {
        if (!receiver.engine->Commit()) return absl::OkStatus();
        if (receiver.engine->batches_written() != receiver.batches)
          return Broken("the engine missed a batch");
        coverage_.parked_tasks += receiver.engine->times_parked();
      }
      if (!receiver.ordered) std::ranges::sort(receiver.rows);
      for (uint64_t row = 0; row < std::max(receiver.rows.size(), hosts_[id].chunks()); ++row) {
        if (row >= receiver.rows.size() || row >= hosts_[id].chunks() || receiver.rows[row] != row) {
          return Broken(absl::StrCat("row ", row, " of stream ", id, " is lost, doubled or out of order"));
        }
      }
      intake.Close();
      receiver.ended = true;
      Tell(id, static_cast<int>(dice_.Below(kLinks)));
    } else {
      return absl::OkStatus();
    }
    return Balance(id);
  }

  absl::Status CheckEnding() const {
    for (uint64_t id = 0; id < hosts_.size(); ++id) {
      if (hosts_[id].failure() != FailureOf(id)) return Broken("a failed stream was reported as committed");
    }
    const bool leaked = ledger_.used() + ledger_.spill_used() + shared_.memory.used() > small_load_;
    return leaked ? Broken("memory leaked") : absl::OkStatus();
  }

  absl::Status CheckBudgets() const {
    const server::MemoryPlan& plan = ledger_.plan();
    if (server_holds_ > ledger_.used() ||
        ledger_.used() > plan.credit_bytes + plan.slots * plan.max_message_bytes) {
      return Broken("the server is over its budget");
    }
    return client_holds_ > shared_.options.memory_bytes ? Broken("the client is over its budget")
                                                        : absl::OkStatus();
  }

  Dice dice_;
  Coverage& coverage_;
  size_t client_holds_ = 0;
  size_t server_holds_ = 0;
  const uint64_t sink_slowness_ = 1 + dice_.Below(6);
  const uint64_t cut_rarity_ = dice_.OneIn(2) ? 1'000'000 : 60 + dice_.Below(200);
  const int pause_at_ = static_cast<int>(dice_.Below(3000));
  bool hosts_pause_ = false;
  size_t small_load_ = 0;
  absl::Time now_;
  client::SharedState shared_{{.memory_bytes = 4096 + dice_.Below(dice_.OneIn(3) ? 400'000 : 20'000),
                               .message_bytes = dice_.Below(3000),
                               .timeout = absl::InfiniteDuration()}};
  server::Ledger ledger_{RandomPlan()};
  std::deque<Host> hosts_;
  std::deque<Receiver> receivers_;
  wire::FrameWriter writer_;
  std::unique_ptr<Link> links_[kLinks] = {std::make_unique<Link>(), std::make_unique<Link>(),
                                          std::make_unique<Link>()};
};

}  // namespace

absl::Status Simulate(uint64_t seed, Coverage& coverage) {
  return std::make_unique<World>(seed, coverage)->Run();
}

}  // namespace headrace::test
