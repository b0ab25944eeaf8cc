// Peers that send what no correct client does.
#include <cstring>

#include "ingest/limits.h"
#include "support/raw_peer.h"
#include "support/rig.h"
#include "wire/convert.h"
#include "wire/payload.h"

namespace headrace::test {
namespace {

class BadFrames : public Rig {
 protected:
  void SetUp() override {
    server_options.handshake_timeout = absl::Seconds(1);
    StartServer();
    peer.emplace(server->address());
  }

  void TearDown() override {
    EXPECT_EQ(sink->RowsIn("t"), Rows{});
    EXPECT_LT(server->stats().memory_peak, 8 << 20);
    ExpectServerWorks();
  }

  absl::Status Goodbye() { return wire::FromWire(peer->Await(pb::Frame::kGoodbye).goodbye()); }
  absl::Status LoadError() { return wire::FromWire(peer->Await(pb::Frame::kEnded).ended().error()); }

  // The whole of a batch, in one chunk.
  static pb::Frame Data(uint32_t bytes, uint64_t number = 0, uint64_t batch = 0) {
    pb::Frame frame;
    frame.set_stream(1);
    pb::Data& data = *frame.mutable_data();
    data.set_number(number);
    data.set_batch(batch);
    data.set_last(true);
    data.add_chunks()->set_rows(bytes / 8);
    data.mutable_chunks(0)->set_bytes(bytes);
    return frame;
  }

  static pb::Frame Finalize(uint64_t messages, uint64_t rows, uint64_t watermark) {
    pb::Frame frame;
    frame.set_stream(1);
    frame.mutable_finalize()->set_messages(messages);
    frame.mutable_finalize()->set_rows(rows);
    frame.mutable_finalize()->set_bytes(rows * 8);
    frame.mutable_finalize()->set_watermark(watermark);
    return frame;
  }

  // The frame, with other lengths in a header that is otherwise in order.
  static std::string WithLengths(const pb::Frame& frame, std::optional<uint32_t> control, uint32_t payload) {
    std::string bytes = Encode(frame);
    wire::FrameHeader header;
    std::memcpy(&header, bytes.data(), sizeof header);
    header.control_bytes = control.value_or(header.control_bytes);
    header.payload_bytes = payload;
    header.lengths_check = header.LengthsCheck();
    std::memcpy(bytes.data(), &header, sizeof header);
    return bytes;
  }

  std::optional<RawPeer> peer;
  const std::string sixteen = std::string(16, 'x');
};

TEST_F(BadFrames, Garbage) {
  peer->Send("GET /\r\n");
  EXPECT_ERROR(Goodbye(), "does not speak the Headrace protocol");
}

TEST_F(BadFrames, Silence) { EXPECT_ERROR(Goodbye(), "no handshake within 1s"); }

TEST_F(BadFrames, AWrongVersion) {
  pb::Frame hello = RawPeer::Hello();
  hello.mutable_hello()->set_min_version(7);
  hello.mutable_hello()->set_max_version(9);
  peer->Send(hello);
  EXPECT_ERROR(Goodbye(), "wire versions 7 to 9, and the server 1 to 2");
}

TEST_F(BadFrames, DataBeforeTheHandshake) {
  peer->Send(Data(16), sixteen);
  EXPECT_ERROR(Goodbye(), "must be a handshake");
}

TEST_F(BadFrames, ABadChecksum) {
  peer->Open();
  std::string bytes = Encode(Data(16), sixteen);
  bytes[bytes.size() - 12] = 'y';
  peer->Send(bytes);
  EXPECT_ERROR(Goodbye(), "bad checksum on the payload");
  EXPECT_EQ(sink->rows_written.value(), 0);
}

TEST_F(BadFrames, AHugeControlLength) {
  peer->Send(WithLengths(RawPeer::Hello(), UINT32_MAX, 0));
  EXPECT_ERROR(Goodbye(), "to 16 KiB");
}

TEST_F(BadFrames, AHugePayloadLength) {
  peer->Open();
  peer->Send(WithLengths(Data(16), std::nullopt, UINT32_MAX));
  EXPECT_ERROR(Goodbye(), "the limit is 16 MiB");
}

TEST_F(BadFrames, ASmallFrameThatDeclaresAHugeSize) {
  peer->Open();
  pb::Frame frame = Data(UINT32_MAX - 15);
  frame.mutable_data()->mutable_chunks(0)->set_codec(pb::Data::ZSTD);
  frame.mutable_data()->mutable_chunks(0)->set_compressed_bytes(16);
  peer->Send(frame, sixteen);
  EXPECT_ERROR(LoadError(), "(decompressed) is over the limit of 16 MiB");
}

TEST_F(BadFrames, ASmallFrameThatInflatesPastItsDeclaredSize) {
  for (const auto codec : {pb::Data::LZ4, pb::Data::ZSTD}) {
    peer.emplace(server->address());
    peer->Open();
    const auto bomb = wire::Pack(Chunk::FromString(1, std::string(32 << 20, 0)), codec, SIZE_MAX);
    pb::Frame frame = Data(4096);
    frame.mutable_data()->mutable_chunks(0)->set_codec(codec);
    frame.mutable_data()->mutable_chunks(0)->set_compressed_bytes(bomb.header.compressed_bytes());
    std::string payload(bomb.chunk.ranges[0]);
    payload.resize(ingest::Aligned(payload.size()));
    peer->Send(frame, payload);
    EXPECT_ERROR(LoadError(), "does not inflate to the 4096 bytes");
  }
}

TEST_F(BadFrames, AChunkLongerThanItsPayload) {
  peer->Open();
  peer->Send(Data(4096), sixteen);
  EXPECT_ERROR(LoadError(), "not the size of its chunks");
}

TEST_F(BadFrames, AMessageWithoutCredit) {
  peer->Open();
  peer->Send(WithLengths(Data(8 << 20), std::nullopt, 8 << 20));
  EXPECT_ERROR(LoadError(), "without credit");
}

TEST_F(BadFrames, AHeartbeatThatAsksForGigabytesOfAnswers) {
  peer->Greet();
  pb::Frame frame;
  frame.set_stream(1);
  frame.mutable_abort()->set_message(std::string(8000, 'x'));
  peer->Send(frame);
  frame.mutable_heartbeat()->mutable_streams()->Resize(200'000, 1);
  peer->Send(frame);

  EXPECT_ERROR(Goodbye(), "does not read its answers");
}

TEST_F(BadFrames, TotalsThatDisagree) {
  peer->Open();
  peer->Send(Data(16), sixteen);
  peer->Send(Finalize(2, 4, 2));
  EXPECT_ERROR(LoadError(), "the totals disagree");
}

TEST_F(BadFrames, AGapThatNoSkipCovers) {
  peer->Open();
  peer->Send(Data(16, 0, 0), sixteen);
  peer->Send(Data(16, 1, 2), sixteen);
  peer->Send(Finalize(2, 4, 3));
  EXPECT_ERROR(LoadError(), "incomplete at batch 1");
}

}  // namespace
}  // namespace headrace::test
