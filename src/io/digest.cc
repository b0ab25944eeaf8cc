#include "io/digest.h"

#include <xxhash.h>

#include <new>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

namespace headrace::io {

Digest::Digest() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void Digest::Add(std::string_view bytes) { XXH3_128bits_update(state_.get(), bytes.data(), bytes.size()); }

void Digest::AddField(std::string_view text) { Add(absl::StrCat(text.size(), ":", text)); }

std::string Digest::Hex() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

}  // namespace headrace::io
