// The body of one request as record batches, in bounded memory.
#pragma once

#include <memory>
#include <string>

#include "http/body.h"
#include "http/feed.h"
#include "http/load_options.h"
#include "http/report.h"

namespace headrace::http {

class RowReader;
class TypedFile;

class Upload {
 public:
  using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

  // It counts rows, bytes and time in `report`, the last two when it is dropped. The references must outlive
  // it.
  Upload(Service& service, Connection& connection, const LoadOptions& options, absl::Time deadline,
         Report& report);
  ~Upload();

  // Reads the body if it is small, which takes no memory beyond the connection's. Leaves alone a client that
  // waits to hear whether to send a large one.
  Step ReadIfSmall();
  bool arrived() const { return body_.ended(); }

  Step Begin(TablePtr table);
  // As LoadSpec::schema.
  const std::string& schema() const { return shape_ ? shape_->encoded : file_schema_; }

  // Never empty, and null at the end. Too many bad rows are an error, by the last batch at the latest.
  Async<BatchPtr> Next();
  // Whether the last batch is known to have been the last.
  bool exhausted() const;

  // Appends `first`, unless it is null, and all that follows it.
  Step SendAll(Feed& feed, BatchPtr first);

 private:
  Step Reserve();
  absl::Status ReserveMore(size_t bytes);
  Step ReadBlock();
  Step Spool(TablePtr table);
  Async<BatchPtr> NextOfText();
  Async<BatchPtr> NextOfFile();
  absl::Status CheckBadRows() const;
  absl::StatusOr<BatchPtr> Complete(BatchPtr batch) const;

  Service& service_;
  Connection& connection_;
  Fiber& fiber_;
  const LoadOptions& options_;
  const absl::Time deadline_;
  Report& report_;
  Reservation memory_;
  Reservation more_memory_;  // For long rows.
  size_t more_bytes_ = 0;
  Reservation decoder_turn_;
  Body body_;
  std::string text_;
  std::shared_ptr<const Shape> shape_;
  std::unique_ptr<RowReader> reader_;
  bool has_key_ = false;
  bool read_last_ = false;  // The reader has been told that the body has ended.
  std::string first_bad_row_;
  std::shared_ptr<TypedFile> file_;
  std::string file_schema_;
};

}  // namespace headrace::http
