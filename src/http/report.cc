#include "http/report.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "base/label.h"
#include "base/random.h"
#include "base/text.h"
#include "http/service.h"

namespace headrace::http {
namespace {

std::string_view StatusName(const absl::Status& outcome, bool visible, Vocabulary vocabulary) {
  const bool label_taken = !ExistingJobStatus(outcome).empty();
  if (vocabulary == Vocabulary::kTransaction) {
    if (outcome.ok()) return "OK";
    return label_taken ? "LABEL_ALREADY_EXISTS" : "FAILED";
  }
  if (outcome.ok()) return visible ? "Success" : "Publish Timeout";
  return label_taken ? "Label Already Exists" : "Fail";
}

std::string MessageFor(const absl::Status& outcome, const Report& report, Vocabulary vocabulary) {
  if (outcome.ok())
    return report.visible ? "OK" : "the load has committed and will become visible; do not send it again";
  if (vocabulary != Vocabulary::kTwoPhaseLoad || ExistingJobStatus(outcome).empty())
    return MessageOf(outcome);
  return absl::StrCat("Label [", report.label, "] has already been used, relate to txn [",
                      ExistingJobId(outcome), "]");
}

}  // namespace

std::string_view HostOf(const Service& service, const Request& request) {
  const std::string_view host = request.Header("host").value_or("");
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains(".-_:[]", c); };
  return !host.empty() && host.size() <= 260 && std::ranges::all_of(host, plain) ? host : service.address;
}

std::string UrlOf(const Service& service, const Request& request) {
  return absl::StrCat(service.gate.tls() ? "https://" : "http://", HostOf(service, request));
}

Response ReplyWith(Service& service, const Request& request, const std::string& table, Report report,
                   const absl::Status& outcome, Vocabulary vocabulary) {
  const std::string existing = ExistingJobStatus(outcome);
  const absl::Duration elapsed = SteadyNow() - report.start;
  JsonObject json;
  json.Add("TxnId", report.id).Add("Label", report.label);
  if (vocabulary == Vocabulary::kTwoPhaseLoad) json.Add("TwoPhaseCommit", "true");
  // Vector answers "Publish Timeout" by sending the rows again under a new label, which would double them.
  const bool is_vector = request.Header("user-agent").value_or("").starts_with("Vector/");
  json.Add("Status", StatusName(outcome, report.visible || is_vector, vocabulary));
  if (!existing.empty()) json.Add("ExistingJobStatus", existing);
  json.Add("Message", MessageFor(outcome, report, vocabulary));
  if (outcome.ok() && !report.visible) json.AddLiteral("Visible", "false");
  if (outcome.ok() && !report.durable) json.AddLiteral("Durable", "false");
  json.Add("NumberTotalRows", report.good_rows + report.bad_rows + report.unselected_rows)
      .Add("NumberLoadedRows", outcome.ok() ? report.good_rows : 0)
      .Add("NumberFilteredRows", report.bad_rows)
      .Add("NumberUnselectedRows", report.unselected_rows)
      .Add("LoadBytes", report.bytes)
      .Add("LoadTimeMs", absl::ToInt64Milliseconds(elapsed))
      .Add("ReadDataTimeMs", absl::ToInt64Milliseconds(report.reading))
      .Add("WriteDataTimeMs", absl::ToInt64Milliseconds(elapsed - report.reading - report.committing))
      .Add("CommitAndPublishTimeMs", absl::ToInt64Milliseconds(report.committing));
  if (!report.error_log.empty()) {
    const std::string file = RandomId();
    const size_t bytes = service.error_logs.kEntryBytes + table.size() + report.error_log.capacity();
    service.error_logs.Put(file, {table, std::move(report.error_log), SteadyNow()}, bytes);
    json.Add("ErrorURL", absl::StrCat(UrlOf(service, request), "/api/_load_error_log?file=", file));
  }
  return json.Finish();
}

void CountOutcome(Service& service, const Requester& requester, const std::string& table,
                  const Report& report, const absl::Status& outcome) {
  Counters& counters = service.counters;
  counters.rows_filtered += report.bad_rows;
  counters.body_bytes += report.bytes;
  if (outcome.ok()) {
    ++counters.loads_succeeded;
    counters.rows_loaded += report.good_rows;
  } else if (!ExistingJobStatus(outcome).empty()) {
    ++counters.labels_refused;
  } else {
    ++counters.loads_failed;
    service.NoteFailure(
        {.table = table,
         .label = report.label.substr(0, kMaxLabelBytes),  // Its length may be what was refused.
         .requester = requester,
         .source = kHttpSource,
         .rows = report.good_rows,
         .bytes = report.bytes,
         .failure = outcome});
    service.Warn(absl::StrCat("HTTP load ", Quoted(report.label), " into ", Quoted(table),
                              " failed: ", MessageOf(outcome)));
  }
}

}  // namespace headrace::http
