// Bytes from a client: through the frame parser, the decompressors and a stream's intake.
#include "server/native/frames.h"

#include <cstring>

#include "base/status.h"
#include "fuzz/fuzz.h"
#include "ingest/limits.h"
#include "server/core/intake.h"
#include "wire/convert.h"
#include "wire/frame_reader.h"
#include "wire/frame_writer.h"

namespace headrace::test {
namespace {

constexpr server::MemoryPlan kFuzzPlan{.credit_bytes = 1 << 20, .max_message_bytes = 1 << 14, .slots = 1};

class FuzzedServer : public wire::FrameReader::Receiver {
 public:
  // Returns the rows that reached the sink and how it ended, reading at most `piece` bytes at a time.
  std::string Receive(std::string_view bytes, size_t piece) {
    absl::Status status = intake_.Balance();
    while (status.ok() && !bytes.empty()) {
      const iovec buffer = reader_.Buffers().front();
      const size_t size = std::min({piece, bytes.size(), buffer.iov_len});
      std::memcpy(buffer.iov_base, bytes.data(), size);
      bytes.remove_prefix(size);
      status = reader_.Received(size);
    }
    Require(status.ok() || !status.message().empty(), "an error has a message");
    intake_.Close();
    Require(ledger_.used() == 0, "a closed stream holds no memory");
    return std::to_string(rows_) + absl::StatusCodeToString(status.code());
  }

 private:
  absl::StatusOr<char*> OnControl(const pb::Frame& frame, size_t payload_bytes) override {
    wanted_ = false;
    if (!frame.has_data()) return nullptr;
    HEADRACE_RETURN_IF_ERROR(server::CheckShape(frame.data(), payload_bytes));
    HEADRACE_ASSIGN_OR_RETURN(wanted_, intake_.Admit(server::MessageFrom(frame.data())));
    if (!wanted_) return nullptr;
    Require(payload_bytes <= kFuzzPlan.max_message_bytes, "an admitted payload is within the limit");
    payload_ = std::vector<char>(payload_bytes);
    return payload_.data();
  }

  absl::Status OnFrame(pb::Frame& frame) override {
    if (frame.has_open()) HEADRACE_RETURN_IF_ERROR(wire::FromWire(frame.open()).status());
    if (frame.has_loan_request())
      intake_.OnLoanRequest(frame.loan_request().serial(), server::LoanRequestFrom(frame.loan_request()));
    if (frame.has_finalize())
      HEADRACE_RETURN_IF_ERROR(intake_.OnFinalize(server::TotalsFrom(frame.finalize())));
    if (wanted_) HEADRACE_RETURN_IF_ERROR(Accept(frame.data()));
    HEADRACE_RETURN_IF_ERROR(intake_.Balance());
    intake_.Flush();
    while (const auto ready = intake_.Claim()) {
      Require(ready->batch.first_row == rows_, "batches are dense");
      rows_ += ready->batch.rows;
      intake_.Release(ready->charge);
    }
    Require(ledger_.used() <= kFuzzPlan.credit_bytes + kFuzzPlan.max_message_bytes, "the budget holds");
    return intake_.drained() ? intake_.CheckDelivered() : absl::OkStatus();
  }

  absl::Status Accept(const pb::Data& data) {
    std::vector<Chunk> chunks;
    const char* at = payload_.data();
    for (const auto& header : data.chunks()) {
      Require(header.bytes() <= kFuzzPlan.max_message_bytes, "an admitted chunk is within the limit");
      const bool plain = header.codec() == pb::Data::NONE;
      const std::string_view stored(at, plain ? header.bytes() : header.compressed_bytes());
      std::string bytes = plain ? std::string(stored) : std::string(header.bytes(), '\0');
      if (!plain) HEADRACE_RETURN_IF_ERROR(wire::Inflate(header.codec(), stored, bytes));
      at += ingest::Aligned(stored.size());
      chunks.push_back(Chunk::FromString(header.rows(), std::move(bytes)));
    }
    return intake_.Accept(server::MessageFrom(data), std::move(chunks)).status();
  }

  wire::FrameReader reader_{*this};
  server::Ledger ledger_{kFuzzPlan};
  server::Intake intake_{ledger_, /*ordered=*/true, /*batch_bytes=*/4096};
  bool wanted_ = false;
  std::vector<char> payload_;
  uint64_t rows_ = 0;
};

// Otherwise nearly every mutation would stop at a checksum.
std::string WithRightChecksums(std::string bytes) {
  wire::FrameHeader header;
  for (size_t at = 0; at + sizeof header <= bytes.size();) {
    std::memcpy(&header, &bytes[at], sizeof header);
    const size_t control = at + sizeof header;
    header.lengths_check = header.LengthsCheck();
    header.control_check = wire::ChecksumOf(std::string_view(bytes).substr(control, header.control_bytes));
    std::memcpy(&bytes[at], &header, sizeof header);
    at = control + header.control_bytes + header.payload_bytes;
    if (header.payload_bytes == 0 || at + sizeof(uint64_t) > bytes.size()) continue;
    const uint64_t trailer = wire::ChecksumOf({&bytes[at - header.payload_bytes], header.payload_bytes});
    std::memcpy(&bytes[at], &trailer, sizeof trailer);
    at += sizeof trailer;
  }
  return bytes;
}

void FuzzFrames(std::string_view input) {
  FuzzedServer().Receive(input, SIZE_MAX);
  const std::string repaired = WithRightChecksums(std::string(input));
  Require(FuzzedServer().Receive(repaired, SIZE_MAX) == FuzzedServer().Receive(repaired, 7),
          "the result does not depend on how the bytes are cut into reads");
}

// A load of batches 3 and 0, sent in that order, and the skip between them.
std::string SampleLoad(pb::Data::Codec codec) {
  wire::FrameWriter writer;
  pb::Frame frame;
  *frame.mutable_open() = wire::ToWire(LoadSpec{.table = "t", .label = "l", .metadata = {{"k", "v"}}});
  writer.Add(frame);
  for (int number = 0; number < 3; ++number) {
    frame.Clear();
    pb::Data& data = *frame.mutable_data();
    data.set_number(number);
    const auto payload = std::make_shared<wire::Payload>();
    if (number == 2) {
      data.add_skips()->set_from(1);
      data.mutable_skips(0)->set_to(3);
    } else {
      data.set_batch(number == 0 ? 3 : 0);
      data.set_last(true);
      wire::PackedChunk packed = wire::Pack(Chunk::FromString(5, std::string(600, 'x')), codec, SIZE_MAX);
      *data.add_chunks() = packed.header;
      payload->Add(std::move(packed.chunk));
    }
    writer.Add(frame, payload);
  }
  pb::Finalize& totals = *frame.mutable_finalize();
  totals.set_messages(3);
  totals.set_rows(10);
  totals.set_bytes(1200);
  totals.set_watermark(4);
  writer.Add(frame);
  std::string bytes;
  for (const iovec& range : writer.Next())
    bytes.append(static_cast<const char*>(range.iov_base), range.iov_len);
  Require(FuzzedServer().Receive(bytes, SIZE_MAX) == "10OK", "the sample is a whole load");
  return bytes;
}

std::vector<std::string> SampleLoads() {
  return {SampleLoad(pb::Data::NONE), SampleLoad(pb::Data::LZ4), SampleLoad(pb::Data::ZSTD)};
}

const RegisterFuzzTarget kFrames("frames", FuzzFrames, SampleLoads);

}  // namespace
}  // namespace headrace::test
