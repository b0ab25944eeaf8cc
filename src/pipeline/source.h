// What a new kind of source implements, in order to be loaded by pipeline/load.h.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "base/status.h"
#include "formats/decoder.h"

namespace headrace::pipeline {

// One pass over a source, as a run of blocks with one schema. For one thread at a time, except where noted.
class BlockReader {
 public:
  virtual ~BlockReader() = default;

  virtual const std::shared_ptr<arrow::Schema>& schema() const = 0;
  // The format and dialect, for people.
  virtual const std::string& description() const = 0;
  // Null at the end.
  virtual absl::StatusOr<std::unique_ptr<formats::Block>> Next() = 0;
  // Makes Next fail rather than wait for more input. Thread-safe.
  virtual void Stop() = 0;
};

// For one thread at a time.
class Source {
 public:
  virtual ~Source() = default;

  // Starts a pass for a table with these columns, or for a new table if that is null.
  virtual absl::StatusOr<std::unique_ptr<BlockReader>> Open(std::shared_ptr<arrow::Schema> table) = 0;

  // Called after a pass has failed with a WrongGuessError. Chooses the types again, so that one more pass is
  // enough however many columns were guessed wrong. Fails if the source cannot be read again.
  virtual absl::Status Revise(const absl::Status& wrong_guess) = 0;

  // Makes later passes digest what they read. Digest and Matches need it.
  virtual void EnableDigest() = 0;
  // Reads what the last pass has left unread, even a pass that could not be opened. Returns a fingerprint of
  // the whole source, and of the options that change its rows. Sinks store it, so it must never change.
  virtual absl::StatusOr<std::string> Digest() = 0;
  // Whether a label with the fingerprint `stored` stands for this source.
  virtual absl::StatusOr<bool> Matches(const std::string& stored) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string digest, Digest());
    return digest == stored;
  }

  // The size as stored. Unset if the source can be read only once, as a pipe can.
  virtual std::optional<uint64_t> total_bytes() const = 0;
  // How many threads should decode its blocks.
  virtual int threads() const = 0;
};

}  // namespace headrace::pipeline
