// A client whose connections to the server can be cut.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "support/rig.h"

namespace headrace::test {

// Relays one connection to the server, and cuts it after so many bytes in either direction.
class CuttingRelay {
 public:
  CuttingRelay(const std::string& server, size_t bytes_up, size_t bytes_down);
  ~CuttingRelay();

  // The client closes this.
  int client_end() const { return ends_[0]; }
  void Cut() const;

 private:
  void Relay(int from, int to, size_t limit) const;

  int server_;
  int ends_[2] = {-1, -1};
  std::thread up_;
  std::thread down_;
};

// A rig whose client reaches the server through relays.
class RelayedRig : public Rig {
 protected:
  RelayedRig();
  ~RelayedRig() override;

  void CutAll(bool stay_unplugged);

  // The bytes up and down after which the next connection is cut.
  std::function<std::pair<size_t, size_t>()> limits = [] { return std::pair(SIZE_MAX, SIZE_MAX); };

 private:
  std::mutex mutex_;
  bool unplugged_ = false;
  std::vector<std::unique_ptr<CuttingRelay>> relays_;
};

}  // namespace headrace::test
