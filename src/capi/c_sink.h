// A headrace_sink as a Sink, and what its two forms show a host.
#pragma once

#include <memory>
#include <vector>

#include "capi/arguments.h"
#include "capi/arrow_load.h"
#include "headrace/pull.h"

namespace headrace::capi {

// A load's spec as the host sees it.
struct SpecView : Result<headrace_load_spec> {
  SpecView(LoadSpec from, std::shared_ptr<const ArrowLoad> decoded);
  const LoadSpec spec;
  const std::shared_ptr<const ArrowLoad> arrow;  // Null for opaque bytes.
  const std::vector<headrace_pair> metadata;
};

struct BatchResult : Result<headrace_batch> {
  BatchResult(Batch from, std::shared_ptr<const ArrowLoad> decoded);
  const Batch batch;
  const std::shared_ptr<const ArrowLoad> arrow;
  std::vector<headrace_chunk> chunks;
  std::vector<const headrace_chunk*> pointers;
};

absl::Status CheckIsArrow(const std::shared_ptr<const ArrowLoad>& arrow);

// A host's sink has one of two forms. In the *push* form, the server calls the host's begin, write, commit
// and end. In the *pull* form those are null, and the host accepts loads from the PullSink that this derives
// from.
class HostSink final : public PullSink {
 public:
  static absl::StatusOr<std::shared_ptr<HostSink>> Make(const headrace_sink* sink);
  explicit HostSink(const headrace_sink& host) : host_(host) {}

  uint32_t flags() const { return host_.capabilities; }
  bool pulls() const { return host_.begin == nullptr; }

  Capabilities capabilities() const override;
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) override;
  absl::StatusOr<TableSchema> Describe(const std::string& table) override;
  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override;
  absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table,
                                                          const std::string& name) override;

 private:
  const headrace_sink host_;
};

}  // namespace headrace::capi
