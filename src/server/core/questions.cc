#include "server/core/questions.h"

#include "base/status.h"

namespace headrace::server {
namespace {

using Kind = ingest::Question::Kind;

// What the sink has stored wins over what the server remembers.
absl::StatusOr<LoadState> Combine(const absl::StatusOr<LoadState>& stored, const LoadState& unstored) {
  const bool server_knows = unstored.phase != LoadState::Phase::kAbsent || !unstored.failure.ok();
  if (absl::IsUnimplemented(stored.status()) && server_knows) return unstored;
  HEADRACE_ASSIGN_OR_RETURN(LoadState state, stored);
  if (state.phase == LoadState::Phase::kAbsent) return unstored;
  state.failure = unstored.failure;
  return state;
}

absl::Status AuthorizeEachLoad(Sink& sink, const ingest::Question& question) {
  if (!question.authorize || !sink.capabilities().prepare) return absl::OkStatus();
  for (const std::string& label : question.names) {
    HEADRACE_ASSIGN_OR_RETURN(const LoadState state, sink.Lookup(question.table, label));
    HEADRACE_RETURN_IF_ERROR(question.authorize(state));
  }
  return absl::OkStatus();
}

absl::Status Fill(Sink& sink, const ingest::Question& question, const LoadState& unstored,
                  ingest::Answer& answer) {
  const std::string& table = question.table;
  const std::string name = question.names.empty() ? "" : question.names[0];
  const auto put = [](auto& field, auto result) -> absl::Status {
    if (!result.ok()) return result.status();
    field = *std::move(result);
    return absl::OkStatus();
  };
  HEADRACE_RETURN_IF_ERROR(AuthorizeEachLoad(sink, question));
  switch (question.kind) {
    case Kind::kDescribe:
      return put(answer.schema, sink.Describe(table));
    case Kind::kLookup:
      return put(answer.loads.emplace_back(), Combine(sink.Lookup(table, name), unstored));
    case Kind::kLookupParts:
      return put(answer.loads, sink.LookupParts(table, question.names));
    case Kind::kReadPosition:
      return put(answer.position, sink.ReadPosition(table, name));
    case Kind::kCommitPrepared:
      return put(answer.receipts, sink.CommitPrepared(table, question.names));
    case Kind::kAbortPrepared:
      return sink.AbortPrepared(table, name);
    case Kind::kListPrepared:
      return put(answer.loads, sink.ListPrepared(table));
    case Kind::kListLoads:  // The server answers this itself.
      break;
  }
  return absl::UnimplementedError("this server does not know that request; it may be older than the client");
}

}  // namespace

absl::StatusOr<ingest::Answer> AskSink(Sink& sink, const ingest::Question& question,
                                       const LoadState& unstored) {
  ingest::Answer answer;
  absl::Status status;
  const absl::Status thrown =
      CatchExceptions("the sink", [&] { status = Fill(sink, question, unstored, answer); });
  if (!thrown.ok())
    return question.kind == Kind::kCommitPrepared ? UnknownOutcomeError(MessageOf(thrown)) : thrown;
  HEADRACE_RETURN_IF_ERROR(status);
  return answer;
}

}  // namespace headrace::server
