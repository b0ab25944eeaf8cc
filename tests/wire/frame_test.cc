#include <random>

#include "base/text.h"
#include "support/expect.h"
#include "support/raw_peer.h"
#include "wire/address.h"
#include "wire/frame_writer.h"

namespace headrace::test {
namespace {

pb::Frame DataFrame(uint64_t number) {
  pb::Frame frame;
  frame.mutable_data()->set_number(number);
  return frame;
}

std::string Noise(size_t size, std::mt19937& random) {
  std::string bytes(size, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST(Frames, SurviveAnySplitOfWritesAndReads) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::string> payloads;
  wire::FrameWriter writer;
  for (size_t size : {0, 16, 1'200'000, 0, 4096, 16'384, 48}) {
    auto payload = std::make_shared<wire::Payload>();
    Chunk chunk = Chunk::FromString(1, payloads.emplace_back(Noise(size, random)));
    const std::string_view whole = chunk.ranges[0];
    chunk.ranges.clear();
    // More ranges than one system call takes.
    for (size_t at = 0; at < size; at += 300) chunk.ranges.push_back(whole.substr(at, 300));
    payload->Add(chunk);
    writer.Add(DataFrame(payloads.size()), payload);
  }
  FrameCollector collector;
  while (writer.queued_bytes() > 0) {
    std::string offered;
    const auto ranges = writer.Next();
    ASSERT_LE(ranges.size(), 1024);
    for (const iovec& range : ranges) offered.append(static_cast<const char*>(range.iov_base), range.iov_len);
    const size_t size = std::min<size_t>(offered.size(), 1 + random() % (random() % 2 == 0 ? 30 : 90'000));
    ASSERT_OK(collector.Feed(std::string_view(offered).substr(0, size)));
    writer.Written(size);
  }
  ASSERT_EQ(collector.frames.size(), payloads.size());
  for (size_t i = 0; i < payloads.size(); ++i) {
    EXPECT_EQ(collector.frames[i].first.data().number(), i + 1);
    EXPECT_TRUE(collector.frames[i].second == payloads[i]) << "frame " << i;
  }
}

TEST(Frames, EveryFlippedBitIsNoticedAtOnce) {
  const std::string bytes = Encode(DataFrame(7), "sixteen bytes...");
  for (size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    std::string damaged = bytes;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
    FrameCollector collector;
    EXPECT_FALSE(collector.Feed(damaged).ok()) << "bit " << bit;
    EXPECT_TRUE(collector.frames.empty());
  }
}

TEST(Checksum, IsXxh3WhicheverWayItIsComputed) {
  EXPECT_EQ(wire::ChecksumOf(""), 0x2d06800538d394c2);
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  const std::string bytes = Noise(100'000, random);
  wire::Checksum pieces;
  for (size_t at = 0; at < bytes.size(); at += 7001) pieces.Add(std::string_view(bytes).substr(at, 7001));
  EXPECT_EQ(pieces.Value(), wire::ChecksumOf(bytes));
}

TEST(Address, ReadsNamesAndBothKindsOfNumber) {
  for (const char* text : {"localhost:7420", "127.0.0.1:0", "[::1]:65535"}) {
    ASSERT_OK_AND_ASSIGN(const auto address, wire::Address::Parse(text));
    EXPECT_EQ(address.ToString(), text);
  }
  for (const char* text :
       {"", "localhost", ":7420", "localhost:", "localhost:65536", "::1:80", "localhost:x"}) {
    EXPECT_ERROR(wire::Address::Parse(text), "HOST:PORT");
  }
}

TEST(Text, EscapesWhatCouldForgeALogLineOrDriveATerminal) {
  EXPECT_EQ(Printable("a\n\x1b[2J\xc2\x9b\xff na\xc3\xafve"), "a\\n\\x1b[2J\\xc2\\x9b\\xff na\xc3\xafve");
  EXPECT_EQ(Quoted("ab\xc3\xaf", 3), "\"ab...\"");
  EXPECT_EQ(ByteSize(1536), "1.5 KiB");
}

}  // namespace
}  // namespace headrace::test
