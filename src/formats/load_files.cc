#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "formats/block_pump.h"
#include "headrace/client.h"
#include "headrace/columnar.h"
#include "headrace/files.h"

namespace headrace {
namespace formats {
namespace {

constexpr int kMaxThreads = 1024;
// A block and what it is parsed into take about this many times its size.
constexpr size_t kBlockExpansion = 4;
constexpr size_t kMinBlockBytes = size_t{64} << 10;
// A sink that fails every load as if it had restarted must not be sent the files for ever.
constexpr int kMaxStreams = 10;
constexpr absl::Duration kAbortPatience = absl::Seconds(30);

absl::Status Stopped() { return absl::CancelledError("the load was stopped; nothing was loaded"); }

absl::StatusOr<ReadOptions> ToReadOptions(const FileOptions& options) {
  ReadOptions read{.columns = options.columns};
  if (options.format == "csv") read.format = Format::kCsv;
  if (options.format == "parquet") read.format = Format::kParquet;
  if (options.format == "arrow") read.format = Format::kArrow;
  if (!read.format && !options.format.empty()) {
    return RefusedError("there is no format " + Quoted(options.format) +
                        "; there are csv, parquet and arrow");
  }
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return RefusedError(
        absl::StrCat("there can be at most ", kMaxThreads, " threads, not ", options.threads));
  }
  if (std::ranges::count(options.columns, "") > 0) return RefusedError("a name among the columns is empty");
  HEADRACE_ASSIGN_OR_RETURN(read.csv, ParseCsvOptions(options.reader_options));
  return read;
}

// Waits for the callback of a client's call, or for `stop`. A result that comes after that is dropped.
template <typename T, typename Call>
absl::StatusOr<T> Await(const std::stop_token& stop, Call call) {
  struct Slot {
    std::mutex mutex;
    std::condition_variable_any filled;
    std::optional<absl::StatusOr<T>> result;
  };
  const auto slot = std::make_shared<Slot>();
  call([slot](absl::StatusOr<T> result) {
    const std::lock_guard lock(slot->mutex);
    slot->result = std::move(result);
    slot->filled.notify_all();
  });
  std::unique_lock lock(slot->mutex);
  if (!slot->filled.wait(lock, stop, [&] { return slot->result.has_value(); })) return Stopped();
  return *std::move(slot->result);
}

void Pause(absl::Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoMilliseconds(time), [] { return false; });
}

class FileLoad {
 public:
  FileLoad(Client& client, std::vector<SourceFile> files, LoadSpec spec, ReadOptions read,
           const FileOptions& options)
      : client_(client),
        files_(std::move(files)),
        spec_(std::move(spec)),
        read_(std::move(read)),
        options_(options) {
    const size_t blocks = options.memory_bytes / kBlockExpansion;
    threads_ =
        std::clamp<size_t>(blocks / kMinBlockBytes, 1, options.threads > 0 ? options.threads : CoreCount());
    read_.block_bytes = std::clamp(blocks / threads_, kMinBlockBytes, read_.block_bytes);
  }

  absl::StatusOr<Receipt> Run() {
    const bool rereadable = TotalSize(files_).has_value();
    int announced = -1;  // Attempts that get no stream are one outage, and announced once.
    absl::Duration pause = absl::Milliseconds(20);
    while (true) {
      absl::StatusOr<Receipt> result = Attempt();
      const absl::Status& error = result.status();
      if (result.ok() || IsUnknownOutcome(error)) return result;
      if (options_.stop.stop_requested()) return Stopped();

      if (IsWrongGuess(error) && guesses_.empty()) {
        if (!rereadable) {
          return RefusedError(
              absl::StrCat(error.message(), ", the type that the first rows suggested. A pipe ",
                           "cannot be read again: create the table first, or load from a file"));
        }
        if (options_.on_restart) options_.on_restart(error);
        const absl::Status surveyed = SurveyAll();
        if (!surveyed.ok()) return options_.stop.stop_requested() ? Stopped() : surveyed;
        last_progress_ = absl::Now();
        continue;
      }
      // The server may hear of an attempt's abort only after the next attempt has asked for the label.
      const bool own_label = streams_ > 0 && absl::IsAlreadyExists(error);
      if (own_label && absl::Now() < last_progress_ + kAbortPatience) {
        Pause(pause, options_.stop);
        continue;
      }
      // Both codes promise that nothing was committed.
      if (!rereadable || !(absl::IsUnavailable(error) || absl::IsAborted(error))) return result;
      if (streams_ == kMaxStreams || absl::Now() + pause >= last_progress_ + options_.retry_for)
        return result;
      if (std::exchange(announced, streams_) != streams_ && options_.on_restart) options_.on_restart(error);
      Pause(pause, options_.stop);
      pause = std::min(2 * pause, absl::Seconds(1));
    }
  }

 private:
  // Null if there is no table, or if the sink does not tell its columns.
  absl::StatusOr<std::shared_ptr<arrow::Schema>> DescribeTable() {
    const absl::StatusOr<TableSchema> table =
        Await<TableSchema>(options_.stop, [&](auto done) { client_.Describe(spec_.table, std::move(done)); });
    if (absl::IsNotFound(table.status()) || absl::IsUnimplemented(table.status())) return nullptr;
    HEADRACE_RETURN_IF_ERROR(table.status());
    if (table->format != kArrowFormat) return nullptr;
    return DecodeSchema(table->schema);
  }

  absl::StatusOr<Receipt> Attempt() {
    HEADRACE_ASSIGN_OR_RETURN(read_.table, DescribeTable());
    HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Source> source,
                              Source::Open(files_, read_, guesses_, options_.stop));
    HEADRACE_RETURN_IF_ERROR(SetSchema(spec_, *source->schema()));
    const auto open = [&](auto done) { client_.OpenStream(spec_, std::move(done)); };
    HEADRACE_ASSIGN_OR_RETURN(const auto stream, Await<std::unique_ptr<Stream>>(options_.stop, open));
    ++streams_;
    if (std::optional<Receipt> first = stream->duplicate()) return *std::move(first);
    const std::stop_callback abort(options_.stop, [&] { stream->Abort(Stopped()); });
    HEADRACE_RETURN_IF_ERROR(Send(*source, *stream));
    return stream->Commit();
  }

  absl::Status Send(Source& source, Stream& stream) {
    // They outlive the threads: dropping one mid-batch would fail the stream before the first bad row is
    // known.
    std::vector<std::unique_ptr<Producer>> producers(threads_);
    for (std::unique_ptr<Producer>& producer : producers) producer = stream.NewProducer();
    const bool ordered = spec_.order == Order::kParallel;
    std::mutex progress_mutex;
    FileProgress progress{.total_bytes = TotalSize(files_)};

    const auto send = [&](const BlockTask& task) {
      Producer& producer = *producers[task.thread];
      if (ordered) HEADRACE_RETURN_IF_ERROR(producer.BeginBatch(task.index, task.watermark));
      HEADRACE_RETURN_IF_ERROR(
          task.block->Decode([&](const arrow::RecordBatch& batch, uint64_t stored_bytes) {
            HEADRACE_RETURN_IF_ERROR(Append(producer, batch));
            const std::lock_guard lock(progress_mutex);
            last_progress_ = absl::Now();
            progress.rows += batch.num_rows();
            progress.bytes += stored_bytes;
            if (options_.on_progress) options_.on_progress(progress);
            return absl::OkStatus();
          }));
      return ordered ? producer.EndBatch(task.watermark) : absl::OkStatus();
    };
    HEADRACE_RETURN_IF_ERROR(
        PumpBlocks(source, {.threads = threads_,
                            .memory_bytes = options_.memory_bytes,
                            .work = send,
                            .on_failure = [&](const absl::Status& error) { stream.Abort(error); }}));
    progress.bytes = progress.total_bytes.value_or(progress.bytes);
    if (options_.on_progress) options_.on_progress(progress);
    return options_.stop.stop_requested() ? Stopped() : absl::OkStatus();
  }

  // Looks at every value, so that one more attempt is enough however many columns were guessed wrong.
  absl::Status SurveyAll() {
    HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Source> source,
                              Source::Open(files_, read_, {}, options_.stop));
    guesses_.resize(source->schema()->num_fields());
    std::vector<std::vector<TypeGuess>> by_thread(threads_, guesses_);
    const auto survey = [&](const BlockTask& task) { return task.block->Survey(by_thread[task.thread]); };
    HEADRACE_RETURN_IF_ERROR(
        PumpBlocks(*source, {.threads = threads_, .memory_bytes = options_.memory_bytes, .work = survey}));
    for (const std::vector<TypeGuess>& guesses : by_thread) {
      for (size_t i = 0; i < guesses.size(); ++i) guesses_[i].Add(guesses[i]);
    }
    return absl::OkStatus();
  }

  Client& client_;
  const std::vector<SourceFile> files_;
  LoadSpec spec_;
  ReadOptions read_;
  const FileOptions& options_;
  int threads_ = 1;
  absl::Time last_progress_ = absl::Now();
  int streams_ = 0;                 // Opened so far.
  std::vector<TypeGuess> guesses_;  // From all the rows. Empty until the first rows have proved too few.
};

}  // namespace
}  // namespace formats

absl::Status CheckFileOptions(const FileOptions& options) { return formats::ToReadOptions(options).status(); }

absl::StatusOr<Receipt> LoadFiles(Client& client, const std::vector<std::string>& paths, LoadSpec spec,
                                  const FileOptions& options) {
  return CatchExceptions("loading files", [&]() -> absl::StatusOr<Receipt> {
    HEADRACE_ASSIGN_OR_RETURN(formats::ReadOptions read, formats::ToReadOptions(options));
    HEADRACE_ASSIGN_OR_RETURN(std::vector<formats::SourceFile> files, formats::ListFiles(paths));
    if (spec.label.empty()) {
      spec.label = RandomId();
    } else if (spec.fingerprint.empty() && formats::TotalSize(files)) {
      HEADRACE_ASSIGN_OR_RETURN(spec.fingerprint, formats::Fingerprint(files));
    }
    if (spec.order != Order::kUnordered) spec.order = Order::kParallel;
    return formats::FileLoad(client, std::move(files), std::move(spec), std::move(read), options).Run();
  });
}

}  // namespace headrace
