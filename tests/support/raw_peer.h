// Speaking the protocol by hand, over a real socket.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "wire/frame_reader.h"

namespace headrace::test {

// A blocking socket connected to `address`, which is 127.0.0.1:PORT.
int Dial(const std::string& address);
// Returns false if the peer has gone.
bool SendAll(int fd, std::string_view bytes);

std::string Encode(const pb::Frame& frame, const std::string& payload = "");

// Collects the frames in a sequence of bytes.
class FrameCollector : public wire::FrameReader::Receiver {
 public:
  absl::Status Feed(std::string_view bytes);

  std::deque<std::pair<pb::Frame, std::string>> frames;  // With their payloads.

 private:
  absl::StatusOr<char*> OnControl(const pb::Frame& frame, size_t payload_bytes) override;
  absl::Status OnFrame(pb::Frame& frame) override;

  wire::FrameReader reader_{*this};
  std::string payload_;
};

class RawPeer {
 public:
  explicit RawPeer(const std::string& address) : fd_(Dial(address)) {}
  ~RawPeer();
  RawPeer(const RawPeer&) = delete;
  RawPeer& operator=(const RawPeer&) = delete;

  void Send(std::string_view bytes) const { SendAll(fd_, bytes); }
  void Send(const pb::Frame& frame, const std::string& payload = "") const { Send(Encode(frame, payload)); }
  // Skips frames of other kinds. Fails the test if the connection ends first.
  pb::Frame Await(pb::Frame::BodyCase kind);

  static pb::Frame Hello();
  void Greet();
  // Greets, and opens stream 1 on table "t".
  void Open(pb::Open::Order order = pb::Open::PARALLEL);

 private:
  int fd_;
  FrameCollector received_;
};

}  // namespace headrace::test
