// The receiving half. Python drains loads on threads of its own, through a PullSink.
#include "headrace/server.h"

#include <atomic>
#include <mutex>
#include <thread>

#include <arrow/record_batch.h>

#include "bindings.h"
#include "headrace/columnar.h"
#include "headrace/pull.h"

namespace headrace::python {
namespace {

// `failure` is None, or the (kind, message) that the package's Python code has made of a sink's exception.
absl::Status OutcomeFrom(nb::handle failure) {
  if (failure.is_none()) return absl::OkStatus();
  const auto kind = As<std::string>("kind", failure[0]);
  const auto message = As<std::string>("message", failure[1]);
  if (kind == "refused") return RefusedError(message);
  return kind == "unknown" ? UnknownOutcomeError(message) : absl::InternalError(message);
}

Receipt ReceiptFrom(nb::handle given) {
  const auto fields = nb::cast<nb::dict>(given);
  Receipt receipt;
  Read(fields, "label", receipt.label);
  Read(fields, "rows", receipt.rows);
  Read(fields, "bytes", receipt.bytes);
  Read(fields, "snapshot", receipt.snapshot);
  Read(fields, "duplicate", receipt.duplicate);
  Read(fields, "visible", receipt.visible);
  Read(fields, "metadata", receipt.metadata);
  return receipt;
}

// Puts the server's questions to the functions that the package gives, on the server's threads.
class PythonSink final : public PullSink {
 public:
  explicit PythonSink(const nb::dict& given)
      : capabilities_{.labels = given.contains("lookup"),
                      .replace = Get<bool>(given, "can_replace"),
                      .add_columns = Get<bool>(given, "can_add_columns"),
                      .positions = given.contains("read_position"),
                      .max_open_loads = Get<int>(given, "max_open_loads")},
        describes_(given.contains("describe")),
        functions_(given) {}

  ~PythonSink() override {
    const Locked locked;
    functions_.reset();
  }

  Capabilities capabilities() const override { return capabilities_; }

  absl::StatusOr<TableSchema> Describe(const std::string& table) override {
    if (!describes_) return Sink::Describe(table);
    return Ask([&]() -> absl::StatusOr<TableSchema> {
      const nb::object columns = functions_["describe"](ToPython(table));
      if (columns.is_none()) return absl::NotFoundError("the sink has no such table");
      return TableSchema{std::string(kArrowFormat), Unwrap(EncodeSchema(*SchemaFrom(columns)))};
    });
  }

  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override {
    if (!capabilities_.labels) return Sink::Lookup(table, label);
    return Ask([&]() -> absl::StatusOr<LoadState> {
      const nb::object found = functions_["lookup"](ToPython(table), ToPython(label));
      if (found.is_none()) return LoadState();
      return LoadState{static_cast<LoadState::Phase>(As<int>("phase", found[0])), ReceiptFrom(found[1]),
                       As<std::string>("fingerprint", found[2])};
    });
  }

  absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table,
                                                          const std::string& name) override {
    if (!capabilities_.positions) return Sink::ReadPosition(table, name);
    return Ask([&]() -> absl::StatusOr<std::optional<std::string>> {
      const nb::object value = functions_["read_position"](ToPython(table), ToPython(name));
      return value.is_none() ? std::nullopt : std::optional(As<std::string>("a position", value));
    });
  }

 private:
  template <typename Call>
  static auto Ask(Call call) -> decltype(call()) {
    const Locked locked;
    try {
      return call();
    } catch (const nb::python_error& raised) {
      return absl::InternalError("the sink raised " + As<std::string>("error", nb::repr(raised.value())));
    } catch (const Failure& failure) {
      return failure.status;
    }
  }

  const Capabilities capabilities_;
  const bool describes_;
  nb::object functions_;
};

// Decodes the batches of one incoming load for a Python sink. Thread-safe: `mutex_` is held for all of a
// read, even while it waits for a batch. The first error ends the load, and every later read repeats it.
class IncomingReader final : public arrow::RecordBatchReader {
 public:
  IncomingReader(std::shared_ptr<Incoming> load, ChunkDecoder decoder)
      : load_(std::move(load)), decoder_(std::move(decoder)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return decoder_.schema(); }
  uint64_t rows() const { return rows_; }
  std::string fingerprint() const { return load_->fingerprint(); }
  // True for the first caller alone.
  bool Claim() { return !claimed_.exchange(true); }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    const std::lock_guard lock(mutex_);
    if (failure_.ok()) failure_ = Next(*batch);
    if (failure_.ok()) return arrow::Status::OK();
    load_->Finish(failure_);
    return arrow::Status::IOError(MessageOf(failure_));
  }

  void Finish(const absl::Status& outcome, Receipt receipt) {
    const absl::Status early =
        absl::FailedPreconditionError("the sink returned before it had read every row");
    load_->Finish(outcome.ok() && !load_->drained() && !receipt.duplicate ? early : outcome,
                  std::move(receipt));
  }

 private:
  absl::Status Next(std::shared_ptr<arrow::RecordBatch>& batch) {
    batch = nullptr;
    if (!current_) {
      HEADRACE_ASSIGN_OR_RETURN(current_, load_->PopBatch());
      next_chunk_ = 0;
      if (!current_) return absl::OkStatus();
    }
    HEADRACE_ASSIGN_OR_RETURN(batch, decoder_.Decode(current_->chunks[next_chunk_]));
    rows_ += batch->num_rows();
    if (++next_chunk_ == current_->chunks.size()) current_.reset();
    return absl::OkStatus();
  }

  const std::shared_ptr<Incoming> load_;
  const ChunkDecoder decoder_;
  std::atomic<uint64_t> rows_ = 0;
  std::atomic<bool> claimed_ = false;
  std::mutex mutex_;  // Guards the rest.
  std::optional<Batch> current_;
  size_t next_chunk_ = 0;
  absl::Status failure_;
};

// One of the streams that a sink asks for. DuckDB, for one, asks for several and reads the last.
class IncomingStream final : public arrow::RecordBatchReader {
 public:
  explicit IncomingStream(std::shared_ptr<IncomingReader> reader) : reader_(std::move(reader)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return reader_->schema(); }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    // Only the first stream to be read gets rows, since a later one would get only a part of them. Refusing
    // it does not fail the load, which the sink may have committed by now.
    std::call_once(started_, [this] { is_late_ = !reader_->Claim(); });
    if (is_late_) return arrow::Status::IOError("the rows of a load can be read only once");
    return reader_->ReadNext(batch);
  }

 private:
  const std::shared_ptr<IncomingReader> reader_;
  std::once_flag started_;
  bool is_late_ = false;
};

struct IncomingHandle {
  std::shared_ptr<IncomingReader> reader;
  LoadSpec spec;
};

nb::object DescribeLoad(const IncomingHandle& self) {
  const LoadSpec& spec = self.spec;
  const auto& move = spec.position;
  return nb::make_tuple(Tuple(spec.table, spec.label, spec.create_if_missing, spec.replace,
                              static_cast<int>(spec.on_new_column), spec.metadata),
                        Tuple(spec.requester.user, spec.requester.address),
                        move ? Tuple(move->name, move->expected, move->value) : nb::none());
}

// A server, and its lake's upkeep if it runs that.
class Serving {
 public:
  Serving(std::unique_ptr<Server> server, std::shared_ptr<PullSink> pulled)
      : pulled_(std::move(pulled)), server_(std::move(server)) {}
  ~Serving() { Stop(absl::ZeroDuration()); }

  Server& server() const { return *server_; }

  void StartUpkeep(std::shared_ptr<Lake> lake, UpkeepOptions options) {
    options.on_error = [](const absl::Status& error) {
      QueuedLog().callback(LogLevel::kWarning, MessageOf(error));
    };
    upkeep_ = StartThread("hr-flush", [lake = std::move(lake), options = std::move(options),
                                       stop = stopped_.get_token()] { lake->RunUpkeep(options, stop); });
  }

  // Waits for the next load, and returns null once the server has stopped. Without a PullSink no load comes,
  // but the wait still passes the log on to Python.
  std::shared_ptr<Incoming> Accept() {
    const Event woken;
    const std::stop_callback wake(stopped_.get_token(), [woken] { woken.Set(); });
    for (; !stopped_.stop_requested(); woken.Wait()) {
      if (pulled_ == nullptr) continue;
      auto load = pulled_->TryAccept([woken] { woken.Set(); });
      if (!IsBlocked(load.status())) return load.value_or(nullptr);
    }
    return nullptr;
  }

  void Stop(absl::Duration grace) {
    server_->Stop(grace).IgnoreError();  // The package waits for a sink that is still busy.
    if (stopped_.request_stop() && upkeep_.joinable()) upkeep_.join();
  }

 private:
  const std::shared_ptr<PullSink> pulled_;
  const std::unique_ptr<Server> server_;
  std::stop_source stopped_;
  std::thread upkeep_;
};

struct ServerHandle {
  std::shared_ptr<Serving> serving;
};

// `sink` is a lake, or the dict that a PythonSink reads.
ServerHandle Serve(nb::handle sink, const nb::dict& given) {
  ServerOptions options{.log = QueuedLog()};
  Read(given, "listen", options.listen);
  if (options.listen.empty()) {
    // A server that does not listen has one client, which raises a load's error itself. Log it as info, so
    // that the user is not told twice.
    options.log.callback = [log = options.log.callback](LogLevel level, std::string_view message) {
      log(level == LogLevel::kWarning ? LogLevel::kInfo : level, message);
    };
  }
  Read(given, "memory", options.memory_bytes);
  Read(given, "tokens", options.access.tokens);
  Read(given, "allow_anonymous", options.access.allow_anonymous);
  if (Get<bool>(given, "tls")) {
    options.access.tls = {Get<std::string>(given, "certificate_file"), Get<std::string>(given, "key_file"),
                          Get<std::string>(given, "client_ca_file")};
  }
  const auto lake = nb::isinstance<LakeHandle>(sink) ? nb::cast<LakeHandle&>(sink).lake : nullptr;
  const auto pulled = lake ? nullptr : std::make_shared<PythonSink>(nb::cast<nb::dict>(sink));
  const bool upkeep = lake && !options.listen.empty();
  const UpkeepOptions upkeep_options{.memory_bytes = upkeep ? options.memory_bytes / 4 : 0};
  options.memory_bytes -= upkeep_options.memory_bytes;

  const Unlocked unlocked;
  auto server = Unwrap(Server::Start(lake ? lake->sink() : pulled, options));
  const auto serving = Own(std::make_unique<Serving>(std::move(server), pulled));
  if (upkeep) serving->StartUpkeep(lake, upkeep_options);
  return {serving};
}

IncomingHandle* AcceptLoad(const ServerHandle& self) {
  while (const std::shared_ptr<Incoming> load = self.serving->Accept()) {
    const LoadSpec& spec = load->context().spec;
    const auto decoder = ChunkDecoder::Make(spec);
    if (decoder.ok()) return new IncomingHandle{Own(std::make_unique<IncomingReader>(load, *decoder)), spec};
    load->Finish(decoder.status());
  }
  return nullptr;
}

void StopServer(const ServerHandle& self, nb::handle seconds) {
  const auto grace = As<absl::Duration>("grace", seconds);
  const auto stop_at_once = [&] { self.serving->Stop(absl::ZeroDuration()); };
  if (grace == absl::ZeroDuration()) {
    const Unlocked unlocked;
    return stop_at_once();
  }
  Interruptible([&](const Interruption& interruption) {
    const std::stop_callback hurry(interruption.stop, stop_at_once);
    self.serving->Stop(grace);
    return absl::OkStatus();
  });
}

}  // namespace

std::function<absl::StatusOr<int>()> LocalConnector(nb::handle server) {
  return [weak = std::weak_ptr(nb::cast<ServerHandle&>(server).serving)]() -> absl::StatusOr<int> {
    const auto serving = weak.lock();
    return serving ? serving->server().ConnectLocally() : absl::UnavailableError("the lake was closed");
  };
}

void BindServer(nb::module_& module) {
  nb::class_<IncomingHandle>(module, "Incoming")
      .def("describe", DescribeLoad)
      .def("batches",
           [](const IncomingHandle& self) {
             return Batches(
                 std::shared_ptr<arrow::RecordBatchReader>(std::make_shared<IncomingStream>(self.reader)));
           })
      .def("fingerprint", [](const IncomingHandle& self) { return ToPython(self.reader->fingerprint()); })
      .def("rows", [](const IncomingHandle& self) { return self.reader->rows(); })
      .def(
          "finish",
          [](const IncomingHandle& self, nb::handle failure, const nb::dict& fields) {
            const absl::Status outcome = OutcomeFrom(failure);
            Receipt receipt = ReceiptFrom(fields);
            const Unlocked unlocked;
            self.reader->Finish(outcome, std::move(receipt));
          },
          nb::arg().none(), nb::arg());
  nb::class_<ServerHandle>(module, "Server")
      .def("address", [](const ServerHandle& self) { return ToPython(self.serving->server().address()); })
      .def("accept", AcceptLoad, nb::call_guard<Unlocked>(), nb::rv_policy::take_ownership)
      .def("stop", StopServer);
  module.def("serve", Serve);
}

}  // namespace headrace::python
