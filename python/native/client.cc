// The sending half: clients, streams, producers and files.
#include "headrace/client.h"

#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/array/array_base.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/text.h"
#include "bindings.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/encoder.h"
#include "headrace/adbc.h"
#include "headrace/columnar.h"
#include "headrace/files.h"
#include "io/digest.h"
#include "pipeline/load.h"
#include "pipeline/progress_line.h"
#include "sending.h"
#include "sources/arrow_source.h"
#include "sources/preview_files.h"

namespace headrace::python {
namespace {

using absl::StatusOr;

constexpr size_t kMaxSmallLoadBytes = size_t{1} << 20;

struct ProducerHandle {
  // Returns a copy of the pointer, since another thread may close the handle while the caller uses the
  // producer.
  std::shared_ptr<Producer> Open() const {
    if (!producer) throw Failure(RefusedError("the producer is closed"));
    return producer;
  }

  std::shared_ptr<Producer> producer;
  std::vector<SchemaPtr> schemas;
  std::vector<uint64_t> rows = std::vector<uint64_t>(schemas.size());  // Appended to each table.
};

ClientHandle Connect(const nb::dict& given, nb::handle local_server) {
  ClientOptions options{.compression = static_cast<Compression>(Get<int>(given, "compression")),
                        .log = QueuedLog()};
  Read(given, "server", options.address);
  Read(given, "token", options.token);
  Read(given, "memory", options.memory_bytes);
  Read(given, "timeout", options.timeout);
  Read(given, "connect_timeout", options.connect_timeout);
  if (Get<bool>(given, "tls")) {
    options.tls = {Get<std::string>(given, "ca_file"), Get<std::string>(given, "server_name"),
                   Get<std::string>(given, "certificate_file"), Get<std::string>(given, "key_file")};
  }
  if (!local_server.is_none()) options.connector = LocalConnector(local_server);
  return {Own(Abandonable([options] { return Client::Connect(options); }))};
}

Chunk CopyOf(const Chunk& chunk) {
  std::string bytes;
  bytes.reserve(chunk.size());
  for (const std::string_view range : chunk.ranges) bytes += range;
  return Chunk::FromString(chunk.rows, std::move(bytes));
}

// Without `copy`, the data must stay unchanged until the stream has ended. `on_chunk` is None, or gets the
// rows and the bytes of each chunk.
void AppendBatches(ProducerHandle& handle, const Batches& data, bool copy, uint32_t table,
                   nb::handle on_chunk) {
  const std::shared_ptr<Producer> producer = handle.Open();
  const SchemaPtr& schema = handle.schemas.at(table);
  uint64_t rows = handle.rows[table];
  {
    const Unlocked unlocked;
    const size_t max_bytes = producer->max_chunk_bytes();
    const bool fits = data.reader->schema()->Equals(*schema);
    auto* const foreign = fits ? dynamic_cast<ForeignReader*>(data.reader.get()) : nullptr;
    const auto send = [&](Chunk chunk) {
      rows += chunk.rows;
      if (copy) chunk = CopyOf(chunk);
      chunk.table = table;
      Repeat([&](const Waker& waker) { return producer->TryAppend(chunk, waker); });
      if (on_chunk.is_none()) return;
      const Locked locked;
      on_chunk(chunk.rows, chunk.size());
    };
    while (true) {
      absl::StatusOr<std::vector<Chunk>> chunks;
      if (foreign != nullptr) {
        AttendIfDue();
        ArrowArray array{};
        Unwrap(FromArrow(foreign->ReadArray(array)));
        if (array.release == nullptr) break;
        chunks = columnar::EncodeArray(*schema, array, max_bytes);
      } else {
        BatchPtr batch = NextBatch(*data.reader);
        if (batch == nullptr) break;
        if (!fits) batch = Fit(*batch, schema, rows);
        chunks = EncodeChunks(*batch, max_bytes);
      }
      for (Chunk& chunk : Unwrap(std::move(chunks))) send(std::move(chunk));
    }
  }
  handle.rows[table] = rows;
}

// Also adds the rows to `digest`, unless that is null.
Chunk OneChunk(arrow::RecordBatchReader& reader, const LoadSpec& spec, RowDigest* digest) {
  const auto check = [](bool fits) {
    if (!fits)
      throw Failure(RefusedError("load_small takes at most 1 MiB of Arrow data; for more, call load"));
  };
  const auto encode = [&](const arrow::RecordBatch& batch) {
    std::vector<Chunk> chunks = Unwrap(EncodeChunks(batch, kMaxSmallLoadBytes));
    check(chunks.size() <= 1);
    return chunks.empty() ? Chunk() : CopyOf(chunks[0]);  // The reader may use its buffers again.
  };
  std::vector<Chunk> pieces;
  size_t bytes = 0;
  while (const BatchPtr batch = NextBatch(reader)) {
    if (batch->num_rows() == 0) continue;
    bytes += pieces.emplace_back(encode(*batch)).size();
    check(bytes <= 16 * kMaxSmallLoadBytes);  // Tiny batches shrink as they are joined.
    if (digest != nullptr) Unwrap(digest->Add(*batch));
  }
  if (pieces.size() <= 1) return pieces.empty() ? Chunk() : std::move(pieces[0]);
  const ChunkDecoder decoder = Unwrap(ChunkDecoder::Make(spec));
  arrow::RecordBatchVector batches;
  batches.reserve(pieces.size());
  for (const Chunk& piece : pieces) batches.push_back(Unwrap(decoder.Decode(piece)));
  return encode(*Unwrap(FromArrow(arrow::ConcatenateRecordBatches(batches))));
}

// The load of all the tables, each of which has a spec of its own in Python.
LoadSpec JoinSpecs(std::vector<LoadSpec> specs) {
  LoadSpec joined = std::move(specs.at(0));
  for (size_t i = 1; i < specs.size(); ++i) joined.AddTable(std::move(specs[i]));
  return joined;
}

// One fingerprint for those of a transaction's tables, by name. Sinks store it, so it must never change.
std::string JoinFingerprints(const std::map<std::string, std::string>& fingerprints) {
  if (fingerprints.size() == 1) return fingerprints.begin()->second;
  io::Digest digest;
  digest.Add(absl::StrJoin(fingerprints, "\n", absl::PairFormatter(" ")));
  return "tables1:" + digest.Hex();
}

// Reads the batches, and starts the load. `tables` has the batches and the spec of each table.
// `make_callback` is called only once nothing can fail any more.
template <typename MakeCallback>
void StartSmallLoad(const ClientHandle& self, const nb::list& tables, int mode, MakeCallback make_callback) {
  std::vector<Batches> data;
  std::vector<LoadSpec> specs;
  for (const nb::handle table : tables) {
    data.push_back(nb::cast<const Batches&>(table[0]));
    Unwrap(
        SetSchema(specs.emplace_back(SpecFrom(nb::cast<nb::dict>(table[1]))), *data.back().reader->schema()));
  }
  const Unlocked unlocked;
  // As in `load`, a label of the user's is stored with a digest, so that it cannot hide other rows. A server
  // of wire version 1 cannot store that of a `load`, and so gets none here either.
  const bool needs_digest = !specs[0].label_is_only_a_name && specs[0].fingerprint.empty() &&
                            self.client->stats().wire_version != 1;
  std::vector<Chunk> chunks;
  std::map<std::string, std::string> fingerprints;
  for (uint32_t i = 0; i < data.size(); ++i) {
    std::optional<RowDigest> digest;
    if (needs_digest) digest.emplace(*data[i].reader->schema());
    chunks.emplace_back(OneChunk(*data[i].reader, specs[i], digest ? &*digest : nullptr)).table = i;
    if (digest) fingerprints[specs[i].table] = digest->Fingerprint(specs[i]);
  }
  if (needs_digest) specs[0].fingerprint = JoinFingerprints(fingerprints);
  Attend();  // Ctrl-C may also have cut the source short.
  self.client->Load(JoinSpecs(std::move(specs)), Chunk::Join(std::move(chunks)),
                    {static_cast<MergeOptions::Mode>(mode)}, make_callback());
}

// The answer to a small load, which is there once its waker has fired.
struct AnswerHandle {
  Client::Callback<StatusOr<Receipt>> Callback(Waker waker) const {
    return [slot = slot, waker = std::move(waker)](StatusOr<Receipt> answer) {
      *slot = std::move(answer);
      waker();
    };
  }
  nb::object Get() const { return ToPython(Unwrap(*slot)); }

  std::shared_ptr<StatusOr<Receipt>> slot = std::make_shared<StatusOr<Receipt>>();
};

nb::object LoadSmall(const ClientHandle& self, const nb::list& tables, int mode) {
  const AnswerHandle answer;
  const Event done;
  StartSmallLoad(self, tables, mode, [&] { return answer.Callback([done] { done.Set(); }); });
  {
    const Unlocked unlocked;
    done.Wait();
  }
  return answer.Get();
}

AnswerHandle LoadSmallLater(const ClientHandle& self, const nb::list& tables, int mode, nb::handle wake) {
  AnswerHandle answer;
  StartSmallLoad(self, tables, mode, [&] {
    const Locked locked;
    return answer.Callback(WakerFor(wake));
  });
  return answer;
}

// `tables` has the columns and the spec of each.
StreamHandle OpenStream(const ClientHandle& self, const nb::list& tables) {
  std::vector<SchemaPtr> schemas;
  std::vector<LoadSpec> specs;
  for (const nb::handle table : tables) {
    schemas.push_back(SchemaFrom(table[0]));
    Unwrap(SetSchema(specs.emplace_back(SpecFrom(nb::cast<nb::dict>(table[1]))), *schemas.back()));
  }
  auto stream = Await<StatusOr<std::unique_ptr<Stream>>>(
      [&](const auto& done) { self.client->OpenStream(JoinSpecs(std::move(specs)), done); });
  return {Own(std::move(stream)), std::move(schemas)};
}

nb::object FinishStream(const StreamHandle& self, nb::handle keep_for) {
  const auto keep = keep_for.is_none() ? absl::ZeroDuration() : As<absl::Duration>("keep_for", keep_for);
  const bool prepare = !keep_for.is_none();
  Attend();  // Ctrl-C may also have cut the source short.
  return ToPython(Repeat([&](const Waker& waker) {
    return prepare ? self.stream->TryPrepare(keep, waker) : self.stream->TryCommit(waker);
  }));
}

// Runs `read` with the options for files. Even if that fails, it adds the bad rows to `rejects`, if any.
template <typename Reading>
auto ReadFiles(const nb::dict& given, nb::handle rejects, Reading read) {
  FileOptions options;
  const auto paths = Get<std::vector<std::string>>(given, "paths");
  Read(given, "format", options.format);
  Read(given, "columns", options.columns);
  Read(given, "reader", options.reader_options);
  Read(given, "max_bad_rows", options.max_bad_rows);
  Read(given, "s3_endpoint", options.s3_endpoint);
  Read(given, "threads", options.threads);
  Read(given, "memory", options.memory_bytes);
  Read(given, "retry_for", options.retry_for);
  Read(given, "allow_empty", options.allow_empty);
  Read(given, "from_command", options.from_command);
  Read(given, "filename_column", options.filename_column);
  Read(given, "new_files_only", options.new_files_only);
  options.transform = TransformFrom(given);
  options.on_notice = [](const std::string& notice) { QueuedLog().callback(LogLevel::kWarning, notice); };
  std::vector<BadRow> rejected;
  size_t committed = 0;  // So many of them belong to transactions that have committed.
  options.on_commit = [&] { committed = rejected.size(); };
  options.on_restart = [&](const absl::Status& cause) {
    rejected.resize(committed);
    QueuedLog().callback(LogLevel::kInfo, "starting the load again: " + MessageOf(cause));
  };
  if (!rejects.is_none()) {
    options.on_bad_row = [&](const BadRow& row) {
      rejected.push_back(row);
      return absl::OkStatus();
    };
  }
  const nb::object on_progress = given.get("on_progress", nb::none());
  decltype(read(paths, options)) result;
  Interruptible([&](const Interruption& interruption) {
    options.stop = interruption.stop;
    options.on_progress = [&](const FileProgress& progress) {
      // Ctrl-C also ends the program that writes to a pipe. Notice the signal now, so that the early end of
      // the input is not committed as a complete load.
      if (!progress.total_bytes) interruption.catch_up();
      if (on_progress.is_none()) return;
      const Locked locked;
      CallQuietly(on_progress, nb::make_tuple(progress.rows, progress.bytes, ToPython(progress.total_bytes)));
    };
    result = read(paths, options);
    return absl::OkStatus();
  });
  for (const BadRow& row : rejected) {
    rejects.attr("append")(Tuple(row.file, row.line, row.column, row.value, row.cause, row.text));
  }
  Attend();  // Logs the last notices.
  return Unwrap(std::move(result));
}

// Unset for a load of files.
std::optional<QueryOptions> QueryFrom(const nb::dict& given) {
  if (!given.contains("query")) return std::nullopt;
  return QueryOptions{Get<std::string>(given, "from_"), Get<std::string>(given, "query")};
}

nb::object LoadPaths(const ClientHandle& self, const nb::dict& files, const nb::dict& given,
                     nb::handle rejects) {
  const LoadSpec spec = SpecFrom(given);
  const std::optional<QueryOptions> query = QueryFrom(files);
  return ToPython(
      ReadFiles(files, rejects, [&](const auto& paths, const FileOptions& options) -> StatusOr<Receipt> {
        if (!query) return LoadFiles(*self.client, paths, spec, options);
        HEADRACE_ASSIGN_OR_RETURN(const auto rows, ReadQuery({query->from, query->query, options.stop}));
        return LoadArrow(*self.client, *rows, spec, options);
      }));
}

nb::object PreviewPaths(const nb::dict& files, nb::handle columns, nb::handle rejects) {
  const auto on_new_column = static_cast<OnNewColumn>(Get<int>(files, "on_new_column"));
  const SchemaPtr table = columns.is_none() ? nullptr : SchemaFrom(columns);
  const std::optional<QueryOptions> query = QueryFrom(files);
  FilePreview preview =
      ReadFiles(files, rejects, [&](const auto& paths, const FileOptions& options) -> StatusOr<FilePreview> {
        if (!query) return PreviewFiles(paths, table, on_new_column, options);
        HEADRACE_ASSIGN_OR_RETURN(const auto rows, ReadQuery({query->from, query->query, options.stop}));
        return PreviewArrow(*rows, table.get(), on_new_column, options);
      });
  const BatchPtr first =
      Unwrap(FromArrow(preview.first_rows.empty() ? arrow::RecordBatch::MakeEmpty(preview.schema)
                                                  : arrow::ConcatenateRecordBatches(preview.first_rows)));
  const auto open = [first] { return Batches(first->schema(), {first}); };
  return nb::make_tuple(ToPython(preview.format), preview.rows, preview.bad_rows, nb::cpp_function(open));
}

// Binds one of the questions that take a table and one more argument.
template <typename Result, typename Argument>
auto Question(void (Client::*ask)(const std::string&, const Argument&, Client::Callback<Result>),
              const char* name) {
  return [ask, name](const ClientHandle& self, nb::handle table, nb::handle argument) {
    const auto table_name = As<std::string>("table", table);
    const auto value = As<Argument>(name, argument);
    const auto start = [&](const auto& done) { (*self.client.*ask)(table_name, value, done); };
    if constexpr (std::is_same_v<Result, absl::Status>) {
      Await<Result>(start);
    } else {
      return ToPython(Await<Result>(start));
    }
  };
}

Batches DescribeColumns(const ClientHandle& self, nb::handle table) {
  const auto name = As<std::string>("table", table);
  const auto found =
      Await<StatusOr<TableSchema>>([&](const auto& done) { self.client->Describe(name, done); });
  return {Unwrap(ChunkDecoder::Make({.format = found.format, .schema = found.schema})).schema(), {}};
}

nb::object ListPrepared(const ClientHandle& self, nb::handle table) {
  const auto name = As<std::string>("table", table);
  return ToPython(Await<StatusOr<std::vector<LoadState>>>(
      [&](const auto& done) { self.client->ListPrepared(name, done); }));
}

}  // namespace

RowTransform TransformFrom(const nb::dict& given) {
  RowTransform transform;
  Read(given, "where", transform.where);
  Read(given, "exclude", transform.exclude);
  const auto expressions = Get<std::vector<std::string>>(given, "derive.expressions");
  for (const std::string& name : Get<std::vector<std::string>>(given, "derive.names"))
    transform.derive.emplace_back(name, expressions.at(transform.derive.size()));
  return transform;
}

LoadSpec SpecFrom(const nb::dict& given) {
  LoadSpec spec{.order = static_cast<Order>(Get<int>(given, "order")),
                .on_new_column = static_cast<OnNewColumn>(Get<int>(given, "on_new_column"))};
  Read(given, "table", spec.table);
  Read(given, "label", spec.label);
  Read(given, "fingerprint", spec.fingerprint);
  Read(given, "create_if_missing", spec.create_if_missing);
  Read(given, "replace", spec.replace);
  Read(given, "visible_timeout", spec.visible_timeout);
  Read(given, "label_is_only_a_name", spec.label_is_only_a_name);
  Read(given, "keep_label", spec.keep_label);
  Read(given, "metadata", spec.metadata);
  Read(given, "replace_where", spec.replace_where);
  Read(given, "key", spec.shape.key);
  Read(given, "partitioned_by", spec.shape.partitioned_by);
  Read(given, "sorted_by", spec.shape.sorted_by);
  Read(given, "upsert", spec.upsert);
  Read(given, "source", spec.source);
  if (const auto rule = Get<std::optional<int>>(given, "missing_columns"))
    spec.missing_columns = static_cast<MissingColumns>(*rule);
  if (given.contains("position.name")) {
    spec.position = {As<std::string>("position.name", given["position.name"]),
                     Get<std::optional<std::string>>(given, "position.expected"),
                     As<std::string>("position.value", given["position.value"])};
  }
  return spec;
}

BatchPtr NextBatch(arrow::RecordBatchReader& reader) {
  AttendIfDue();
  return Unwrap(FromArrow(reader.Next()));
}

BatchPtr Fit(const arrow::RecordBatch& batch, const SchemaPtr& schema, uint64_t rows_before) {
  for (const auto& field : batch.schema()->fields()) {
    if (schema->GetFieldIndex(field->name()) < 0 || batch.schema()->GetFieldIndex(field->name()) < 0) {
      throw Failure(RefusedError("the data has a column " + Quoted(field->name()) + " beyond the stream's"));
    }
  }
  arrow::ArrayVector columns;
  for (const auto& field : schema->fields()) {
    const int source = batch.schema()->GetFieldIndex(field->name());
    if (source < 0)
      throw Failure(RefusedError("the data lacks the stream's column " + Quoted(field->name())));
    columns.push_back(batch.column(source));
    if (columns.back()->type()->Equals(*field->type())) continue;
    const BatchPtr alone = Unwrap(FromArrow(batch.SelectColumns({source})));
    const Conversion conversion = Unwrap(Conversion::Make(*alone->schema(), arrow::Schema({field}), {}));
    columns.back() = Unwrap(conversion.Apply(*alone, 0, 0, batch.num_rows(), rows_before));
  }
  return arrow::RecordBatch::Make(schema, batch.num_rows(), std::move(columns));
}

void BindClient(nb::module_& module) {
  using WithoutGil = nb::call_guard<Unlocked>;
  const auto any = nb::arg().none();
  nb::class_<ProducerHandle>(module, "Producer")
      .def("append", AppendBatches, nb::arg(), nb::arg(), nb::arg(), any)
      .def("begin_batch",
           [](const ProducerHandle& self, nb::handle index, nb::handle watermark) {
             const auto number = As<uint64_t>("index", index);
             const auto lowest = As<uint64_t>("watermark", watermark);
             Run([&, producer = self.Open()] { return producer->BeginBatch(number, lowest); });
           })
      .def("end_batch",
           [](const ProducerHandle& self) { Run([producer = self.Open()] { return producer->EndBatch(); }); })
      .def("check_has_rows",
           [](const ProducerHandle& self, nb::handle table) {
             if (self.rows[0] == 0)
               throw Failure(pipeline::NothingToReplaceWith(As<std::string>("table", table)));
           })
      .def("close", [](ProducerHandle& self) { self.producer.reset(); });

  nb::class_<StreamHandle>(module, "Stream")
      .def("duplicate",
           [](const StreamHandle& self) {
             return ToPython(Run([&] { return StatusOr<std::optional<Receipt>>(self.stream->duplicate()); }));
           })
      .def(
          "producer",
          [](const StreamHandle& self) {
            return ProducerHandle{Own(self.stream->NewProducer()), self.schemas};
          },
          WithoutGil())
      .def("finish", FinishStream, any)
      .def("abort", [](const StreamHandle& self, nb::handle cause) {
        const absl::Status status = absl::CancelledError(As<std::string>("cause", cause));
        const Unlocked unlocked;
        self.stream->Abort(status);
      });

  nb::class_<AnswerHandle>(module, "Answer").def("get", &AnswerHandle::Get);

  nb::class_<ClientHandle>(module, "Client")
      .def("open", OpenStream)
      .def("load_small", LoadSmall)
      .def("load_small_later", LoadSmallLater)
      .def("load_files", LoadPaths, any, any, any)
      .def("describe", DescribeColumns)
      .def("lookup", Question<StatusOr<LoadState>, std::string>(&Client::Lookup, "label"))
      .def("read_position",
           Question<StatusOr<std::optional<std::string>>, std::string>(&Client::ReadPosition, "name"))
      .def("commit_prepared", Question<StatusOr<std::vector<Receipt>>, std::vector<std::string>>(
                                  &Client::CommitPrepared, "labels"))
      .def("abort_prepared", Question<absl::Status, std::string>(&Client::AbortPrepared, "label"))
      .def("list_prepared", ListPrepared)
      .def("close", [](const ClientHandle& self) { self.client->Close(); }, WithoutGil());
  module.def("connect", Connect, any, any);
  module.def("preview", PreviewPaths, any, any, any);
  module.def(
      "progress_line",
      [](uint64_t rows, uint64_t bytes, nb::handle total, double seconds, size_t width) {
        FileProgress progress = {.rows = rows, .bytes = bytes};
        if (!total.is_none()) FromPython("total", total, progress.total_bytes);
        return ToPython(pipeline::ProgressLine(progress, absl::Seconds(seconds), width));
      },
      nb::arg(), nb::arg(), any, nb::arg(), nb::arg());
  BindFrames(module);
}

}  // namespace headrace::python
