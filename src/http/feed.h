// A stream into the server, for a large body or a transaction.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include <arrow/type_fwd.h>

#include "headrace/ingest.h"
#include "http/fiber.h"
#include "http/table_info.h"

namespace headrace::http {

struct Service;

// Takes the rows of one body after another.
class ChunkTarget {
 public:
  virtual ~ChunkTarget() = default;

  // Begins a body. `schema` is as LoadSpec::schema, and `options` are the body's. All bodies for a table must
  // fill the same columns.
  virtual Step Open(Fiber& fiber, const std::string& schema, const LoadOptions& options,
                    absl::Time deadline) = 0;
  virtual size_t max_chunk_bytes() const = 0;
  virtual Step Append(Fiber& fiber, std::vector<Chunk> chunks, absl::Time deadline) = 0;
};

// It is opened by the first body, which gives its columns; then takes batches; and is finished or aborted
// once. Dropping it aborts the stream. For one fiber at a time.
class Feed final : public ChunkTarget {
 public:
  // `spec` is from SpecFor.
  Feed(Service& service, TableInfoPtr table, LoadSpec spec);

  bool opened() const { return stream_ != nullptr; }
  Step Open(Fiber& fiber, const std::string& schema, const LoadOptions& options,
            absl::Time deadline) override;
  // In place of that, if the spec was complete from the start. It does not check the table for changes.
  Step OpenStream(Fiber& fiber, absl::Time deadline);
  size_t max_chunk_bytes() const override { return producer_->max_chunk_bytes(); }
  Step Append(Fiber& fiber, std::vector<Chunk> chunks, absl::Time deadline) override;

  // Commits, or with `keep_for` prepares. It has no deadline, as giving up could not undo it.
  Async<Receipt> Finish(Fiber& fiber, std::optional<absl::Duration> keep_for);

  // Frees the label at once.
  void Abort(const absl::Status& cause);

 private:
  Service& service_;
  const TableInfoPtr table_;
  LoadSpec spec_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Producer> producer_;
};

// All but the schema. `label` is the one that the options name, or a generated one.
LoadSpec SpecFor(const Requester& requester, const TableInfo& table, const std::string& label,
                 const LoadOptions& options);

// Completes the spec by the first body of its table, or checks that a later body agrees.
absl::Status FitSpecToBody(const TableInfo& table, const std::string& schema, const LoadOptions& options,
                           LoadSpec& spec);

// Turns the ways in which the server says that a label is taken into LabelTaken.
Async<Receipt> CheckLabelWasFree(Service& service, Fiber& fiber, const std::string& table,
                                 const std::string& label, absl::StatusOr<Receipt> result);

}  // namespace headrace::http
