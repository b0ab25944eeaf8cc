// The body of one request as record batches, in bounded memory.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "http/body.h"
#include "http/body_decoder.h"
#include "http/feed.h"
#include "http/load_options.h"
#include "http/new_columns.h"
#include "http/report.h"
#include "http/spool.h"
#include "pipeline/bad_rows.h"

namespace headrace::http {

// Call ReadIfSmall, then Begin, then Next or SendAll. All calls are made on the connection's thread.
//
// Text is decoded on that thread too, a block at a time as it arrives. Parquet and Arrow are first written to
// a temporary file, and then decoded on the service's decoder thread, one body at a time. Text that may add
// columns is surveyed as it arrives, and unless it is small, waits in such a file until all of it has. A body
// over kSmallBodyBytes reserves its memory from Service::body_memory before it is read.
class Upload {
 public:
  using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

  // It counts rows, bytes and time in `report`, the last two when it is dropped. The references must outlive
  // it.
  Upload(Service& service, Connection& connection, const LoadOptions& options, absl::Time deadline,
         Report& report);
  ~Upload();

  // Reads the body if it is small, which takes no memory beyond the connection's. Before Begin, it does not
  // ask for a body of unknown size whose client waits for "100 Continue", since the load may yet be refused.
  Step ReadIfSmall();
  bool arrived() const { return body_.ended(); }

  Step Begin(TableInfoPtr table);
  // As LoadSpec::schema.
  const std::string& schema() const { return decoder_->schema(); }

  // Never empty, and null at the end. Too many bad rows are an error, by the last batch at the latest.
  Async<BatchPtr> Next();
  // Whether it is known that no batch is left.
  bool exhausted() const { return decoder_->exhausted(); }

  // Encodes a batch that Next has given, for the server to keep.
  absl::StatusOr<std::vector<Chunk>> Encode(const arrow::RecordBatch& batch, size_t max_bytes) const;

  // Opens the target, and appends `first` and all that follows it. `first` is from Next, so null means no
  // rows.
  Step SendAll(ChunkTarget& target, BatchPtr first);

 private:
  Step Reserve();
  absl::Status ReserveMore(size_t bytes);
  // Reads as much as a small body may have.
  Step ReadStart();
  Step ReadNames(const TableInfo& table);
  Async<TableInfoPtr> Survey(BodySurvey& survey);
  // Reads on into `text_`, for a decoder that holds this much of an unfinished row.
  Step ReadBlock(size_t held_bytes);
  bool text_ended() const { return spooled_text_ ? spooled_text_->stream().came_short() : body_.ended(); }
  // Reads the rest of the body into a file. `survey` may be null.
  Async<io::SpoolFile> SpoolBody(BodySurvey* survey);
  Step BeginTyped(TableInfoPtr table);
  Async<formats::ParsedRows> NextOfText();
  Async<formats::ParsedRows> NextOfSpooled();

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
  std::optional<Spool> spool_;
  std::optional<LoadOptions> with_names_;  // `options_`, with the columns that a first row names.
  Body body_;
  std::optional<io::Input> spooled_text_;
  std::string text_;  // Read from the body, and not yet passed on.
  std::shared_ptr<BodyDecoder>
      decoder_;            // Shared with a job on the decoder thread, which may outlast a timeout.
  bool decoding_ = false;  // NextOfText has been called.
  pipeline::BadRowCounter bad_rows_;
};

}  // namespace headrace::http
