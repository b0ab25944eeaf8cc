// A hash of bytes that come a piece at a time, for fingerprints. Sinks store those, so it must never change.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace headrace::io {

class Digest {
 public:
  Digest();

  void Add(std::string_view bytes);
  // Adds the text after its size, so that it cannot run into what follows.
  void AddField(std::string_view text);
  // 32 hexadecimal digits.
  std::string Hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace headrace::io
