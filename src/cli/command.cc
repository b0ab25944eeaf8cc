#include "cli/command.h"

#include <cerrno>
#include <csignal>
#include <cstdio>

#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/json_line.h"

namespace headrace::cli {
namespace {

// A payload marks a wrong call, because InvalidArgument also means that a load was refused for its data.
constexpr char kWrongCallUrl[] = "headrace/wrong-call";

}  // namespace

absl::Status WrongCall(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kWrongCallUrl, absl::Cord());
  return status;
}

absl::Status AsWrongCall(std::string_view option, const absl::Status& status) {
  return status.ok() ? status : WrongCall(absl::StrCat(option, ": ", MessageOf(status)));
}

int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  if (status.GetPayload(kWrongCallUrl).has_value()) return 2;
  return IsUnknownOutcome(status) ? 3 : 1;
}

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write to standard output");
  }
  return absl::OkStatus();
}

absl::Status PrintLines(const std::vector<std::string>& texts, std::string_view name, bool as_json) {
  std::string lines;
  for (const std::string& text : texts)
    lines += as_json ? JsonLine().Add(name, text).Finish() : Printable(text) + "\n";
  return Print(lines);
}

void Say(std::string_view message) { std::fprintf(stderr, "headrace: %s\n", Printable(message).c_str()); }

// It sets a handler and not SIG_IGN, which the command of --from-command would inherit.
void SurviveBrokenPipes() {
  std::signal(SIGPIPE, [](int) {});
}

}  // namespace headrace::cli
