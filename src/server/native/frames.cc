#include "server/native/frames.h"

#include <algorithm>

#include "ingest/limits.h"
#include "wire/convert.h"
#include "wire/frame.h"
#include "wire/payload.h"

namespace headrace::server {

absl::Status CheckShape(const pb::Data& data, size_t payload_bytes) {
  if (wire::PayloadBytesOf(data) != payload_bytes)
    return Violation("a payload is not the size of its chunks");
  if (data.chunks_size() > wire::kMaxChunksPerMessage || data.skips_size() > wire::kMaxSkipsPerMessage) {
    return Violation("a message has more than 4096 chunks or skip ranges");
  }
  if (data.skips_size() > 0 && (data.chunks_size() > 0 || data.last()))
    return Violation("skips must travel alone");
  for (const auto& chunk : data.chunks()) {
    if (chunk.rows() == 0 || chunk.rows() > ingest::kMaxChunkRows)
      return Violation("a chunk has 0 or over 2^32 rows");
  }
  return absl::OkStatus();
}

Message MessageFrom(const pb::Data& data) {
  Message message{.number = data.number(),
                  .stamp = {data.batch(), data.sequence()},
                  .last = data.last(),
                  .watermark = data.watermark(),
                  .charge = wire::ChargeOf(data),
                  .on_loan = data.on_loan()};
  for (const auto& skip : data.skips()) message.skips.push_back({skip.from(), skip.to()});
  return message;
}

static_assert(static_cast<int>(Stall::kDeclared) == pb::LoanRequest::DECLARED);

LoanRequest LoanRequestFrom(const pb::LoanRequest& request) {
  return {.number = request.number(),
          .stamp = {request.batch(), request.sequence()},
          .charge = request.charge(),
          .stall = static_cast<Stall>(request.stall()),
          .head = request.head()};
}

Totals TotalsFrom(const pb::Finalize& finalize) {
  Totals totals = {finalize.messages(), finalize.rows(), finalize.bytes(), finalize.watermark()};
  totals.fingerprint = finalize.fingerprint();
  if (finalize.prepare_for_ms() > 0)
    totals.prepare_for = absl::Milliseconds(std::min<uint64_t>(finalize.prepare_for_ms(), INT64_MAX));
  return totals;
}

Attempt AttemptFrom(const pb::Finalize& finalize) {
  return {.receipt = {.label = finalize.label(),
                      .rows = finalize.rows(),
                      .bytes = finalize.bytes(),
                      .attempt = finalize.attempt()},
          .fingerprint = finalize.fingerprint(),
          .prepares = finalize.prepare_for_ms() > 0};
}

void FillAck(const Credit& credit, pb::Ack& ack) {
  ack.set_credit(credit.granted);
  ack.set_head_credit(credit.kept_for_head);
  ack.set_has_loan(credit.loan.has_value());
  ack.set_loan(credit.loan.value_or(0));
}

pb::Ended EndedWith(const sink::Ending& ending) {
  pb::Ended ended;
  if (!ending.result.ok()) {
    *ended.mutable_error() = wire::ToWire(ending.result.status());
    return ended;
  }
  *ended.mutable_receipt() = wire::ToWire(*ending.result);
  ended.set_prepared(ending.prepared);
  // The rows are committed, so the receipt must reach the client even if the sink's metadata does not fit.
  if (!ending.result->metadata.empty() && ended.ByteSizeLong() > wire::kMaxControlBytes / 2) {
    ended.mutable_receipt()->clear_metadata();
  }
  return ended;
}

}  // namespace headrace::server
