// How a file declares a subcommand. Only main.cc knows the argument parser, which is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/status.h>

namespace headrace::cli {

struct Option {
  std::string name;   // "--table", or "FILE" for a positional argument.
  std::string value;  // How the help spells the value, such as "DIR". Empty for flags and positionals.
  std::string help;
  // Filled before the command runs. A bool is a flag, and a vector collects repeats. What a string holds
  // beforehand is its default, which the help shows. See cli/values.h for numbers, sizes and times.
  std::variant<bool*, std::string*, std::optional<std::string>*, std::vector<std::string>*> target;
  bool required = false;
};

struct Command {
  std::string name;
  std::string summary;
  std::string footer;  // Ends the help: notes and examples, shown as written.
  std::vector<Option> options;
  // Runs the command. The function must keep the options' targets alive. It returns an error without printing
  // it; main prints it and picks the exit code.
  std::function<absl::Status()> run;
  std::vector<Command> subcommands;  // In place of `options` and `run`.
  bool takes_config = false;         // Its options may also come from the file that --config names.
};

// For a command that lists things.
inline Option JsonFlag(bool& target) { return {"--json", "", "Print JSON, an object a line", &target}; }

// The error for arguments that make no sense, as opposed to work that failed: exit code 2.
absl::Status WrongCall(std::string_view message);
// Blames `option` for `status`, unless that is OK.
absl::Status AsWrongCall(std::string_view option, const absl::Status& status);

// 0 for success, 2 for WrongCall, 3 for UnknownOutcomeError, and 1 for any other error.
int ExitCode(const absl::Status& status);

// Writes data to stdout and flushes it. Fails if it could not be written.
absl::Status Print(std::string_view text);

// Prints each text as a line or, with `as_json`, as an object that has it under `name`.
absl::Status PrintLines(const std::vector<std::string>& texts, std::string_view name, bool as_json);

// Writes "headrace: message" as one line to stderr, with control characters escaped. Thread-safe.
void Say(std::string_view message);

// Cuts a listing to its --limit, and says so. The caller has asked for one entry more than that.
template <typename Entry>
void KeepNewest(int64_t limit, std::vector<Entry>& oldest_first) {
  if (std::ssize(oldest_first) <= limit) return;
  oldest_first.erase(oldest_first.begin());
  Say("these are the newest " + std::to_string(limit) + "; raise --limit for more");
}

// Makes a write to a broken pipe fail, instead of ending the process with an exit code that tells nothing.
void SurviveBrokenPipes();

// One for each line of `headrace --help`; main.cc lists them.
Command LoadCommand();
Command ReplicateCommand();
Command ServeCommand();
Command StatusCommand();
Command LoadsCommand();
Command HistoryCommand();
Command ScanCommand();
Command DeleteCommand();
Command TableCommand();
std::vector<Command> UpkeepCommands();
// `program` is called only when the command runs, since the program includes this command.
Command CompletionCommand(Command (*program)());

}  // namespace headrace::cli
