#include "sources/replication/backlog.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>

#include "base/status.h"
#include "sources/replication/big_endian.h"

namespace headrace::replication {
namespace {

constexpr size_t kBlockBytes = size_t{1} << 20;

std::string_view TakeFramed(std::string_view& messages) {
  FieldReader fields(messages);
  const std::string_view message = fields.Bytes(fields.Number<uint32_t>());
  messages = fields.rest();
  return message;
}

absl::Status VisitBlock(std::string_view block, absl::FunctionRef<absl::Status(std::string_view)> visit) {
  while (!block.empty()) HEADRACE_RETURN_IF_ERROR(visit(TakeFramed(block)));
  return absl::OkStatus();
}

}  // namespace

void AppendFramed(std::string_view message, std::string& messages) {
  AppendBigEndian(static_cast<uint32_t>(message.size()), messages);
  messages += message;
}

absl::Status GapError(std::string_view cause) {
  return absl::FailedPreconditionError(absl::StrCat(
      cause, ", so going on would skip changes; to copy every table again, run once with --recopy"));
}

Backlog::Backlog(const Start& start, size_t memory_bytes)
    : start_(start),
      memory_bytes_(memory_bytes),
      is_replaying_(start.confirmed < start.stored),
      reached_{start.stored},
      last_transaction_(start.last_transaction) {}

absl::Status Backlog::Add(std::string_view& messages, Lsn limit) {
  while (!messages.empty()) {
    std::string_view rest = messages;
    const std::string_view message = TakeFramed(rest);
    if (KindOf(message) == MessageKind::kBegin) {
      HEADRACE_ASSIGN_OR_RETURN(const Moment commit, DecodeBegin(message));
      if (open_) return MalformedMessage(message);
      // Transactions come in the order of their commits, so all before this one have come.
      HEADRACE_RETURN_IF_ERROR(Reach(commit));
      if (commit.lsn >= limit) break;
      open_ = commit;
      unheld_begin_ = message;
    } else {
      HEADRACE_RETURN_IF_ERROR(AddOne(message));
    }
    messages = rest;
  }
  return absl::OkStatus();
}

absl::Status Backlog::AddOne(std::string_view message) {
  switch (KindOf(message)) {
    case MessageKind::kInsert:
    case MessageKind::kUpdate:
    case MessageKind::kDelete:
    case MessageKind::kTruncate:
      return AddChange(message);
    case MessageKind::kCommit: {
      HEADRACE_ASSIGN_OR_RETURN(const Moment end, DecodeCommit(message));
      if (!open_) return MalformedMessage(message);
      open_.reset();
      return Reach(end);
    }
    case MessageKind::kKeepalive: {
      HEADRACE_ASSIGN_OR_RETURN(const Keepalive keepalive, DecodeKeepalive(message));
      is_awaited_ |= keepalive.wants_reply;
      return open_ ? absl::OkStatus() : Reach(keepalive.sent);
    }
    case MessageKind::kRelation:
      just_described_ = TableOf(message);
      relations_[just_described_] = {std::string(message)};
      return absl::OkStatus();
    case MessageKind::kType:
    case MessageKind::kOrigin:
      return absl::OkStatus();
    default:
      return MalformedMessage(message);
  }
}

absl::Status Backlog::AddChange(std::string_view message) {
  if (!open_) return MalformedMessage(message);
  const Oid described = std::exchange(just_described_, 0);
  if (is_replaying_) {
    last_replayed_ = *open_;
    return absl::OkStatus();
  }
  if (!unheld_begin_.empty()) {
    HEADRACE_RETURN_IF_ERROR(Hold(unheld_begin_));
    unheld_begin_.clear();
    last_transaction_ = *open_;
    if (transactions_++ == 0) first_commit_micros_ = open_->micros;
  }
  if (KindOf(message) == MessageKind::kTruncate) return Hold(message);
  const Oid table = TableOf(message);
  HEADRACE_RETURN_IF_ERROR(HoldRelation(table, message));
  const bool is_of_partition = described != 0 && described != table;
  if (is_of_partition) HEADRACE_RETURN_IF_ERROR(Hold(relations_.at(described).message));
  return Hold(message);
}

// The source describes a table once for each connection, but each backlog must be readable by itself.
absl::Status Backlog::HoldRelation(Oid table, std::string_view change) {
  const auto found = relations_.find(table);
  if (found == relations_.end()) return MalformedMessage(change);
  KnownRelation& relation = found->second;
  if (relation.is_held) return absl::OkStatus();
  relation.is_held = true;
  return Hold(relation.message);
}

absl::Status Backlog::Hold(std::string_view message) {
  if (held_bytes_ >= memory_bytes_) {
    if (!spool_) {
      HEADRACE_ASSIGN_OR_RETURN(spool_, io::SpoolFile::Create(""));
    }
    for (const std::string& block : blocks_) {
      HEADRACE_RETURN_IF_ERROR(spool_->Write(block));
      spooled_sizes_.push_back(block.size());
    }
    blocks_.clear();
    held_bytes_ = 0;
  }
  const size_t size = sizeof(uint32_t) + message.size();
  if (blocks_.empty() || blocks_.back().size() + size > kBlockBytes) {
    blocks_.emplace_back().reserve(std::max(size, kBlockBytes));
    held_bytes_ += blocks_.back().capacity();
  }
  AppendFramed(message, blocks_.back());
  return absl::OkStatus();
}

absl::Status Backlog::Reach(Moment moment) {
  if (moment.lsn < reached_.lsn) return absl::OkStatus();
  reached_ = moment;
  if (!is_replaying_) return absl::OkStatus();
  is_replaying_ = false;
  const bool is_sent_again = start_.last_transaction.lsn >= start_.confirmed;
  if (last_replayed_ == (is_sent_again ? start_.last_transaction : Moment())) return absl::OkStatus();
  return GapError(absl::StrCat("the source has been restored: its transactions before ",
                               FormatLsn(start_.stored), " are not the ones that the lake has"));
}

absl::Status Backlog::ForEach(absl::FunctionRef<absl::Status(std::string_view)> visit) const {
  uint64_t offset = 0;
  for (const size_t size : spooled_sizes_) {
    HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<arrow::Buffer> block, spool_->Read(offset, size));
    HEADRACE_RETURN_IF_ERROR(VisitBlock(std::string_view(*block), visit));
    offset += size;
  }
  for (const std::string& block : blocks_) HEADRACE_RETURN_IF_ERROR(VisitBlock(block, visit));
  return absl::OkStatus();
}

void Backlog::Clear() {
  spool_.reset();
  spooled_sizes_.clear();
  blocks_.clear();
  held_bytes_ = 0;
  transactions_ = 0;
  first_commit_micros_.reset();
  is_awaited_ = false;
  for (auto& [oid, relation] : relations_) relation.is_held = false;
}

}  // namespace headrace::replication
