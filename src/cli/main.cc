// The headrace program: parses the arguments, runs one command, and reports its error.
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#include <CLI/CLI.hpp>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/access.h"
#include "cli/command.h"
#include "headrace/load.h"

namespace headrace::cli {
namespace {

Command Program() {
  Command program{
      .name = "headrace",
      .summary = "Loads rows into a table: in source order, exactly once, in bounded memory.",
      .footer = R"(Examples:
  headrace load orders.csv --table orders --lake ./lake
  headrace scan orders --lake ./lake
  headrace load --help

Exit codes: 0 success, 1 failed, 2 wrong call, 3 outcome unknown.)",
      .subcommands = {LoadCommand(), ReplicateCommand(), ServeCommand(), StatusCommand(), LoadsCommand(),
                      HistoryCommand(), ScanCommand(), DeleteCommand(), TableCommand()},
  };
  for (Command& command : UpkeepCommands()) program.subcommands.push_back(std::move(command));
  program.subcommands.push_back(CompletionCommand(Program));
  return program;
}

void Declare(CLI::App& app, const Option& option) {
  std::visit(
      [&]<typename T>(T* target) {
        if constexpr (std::is_same_v<T, bool>) {
          app.add_flag(option.name, *target, option.help);
        } else if constexpr (std::is_same_v<T, std::optional<std::string>>) {
          // Left to itself the parser takes an empty value, as of an unset shell variable, for none given.
          const auto set = [target](const std::string& value) { *target = value; };
          app.add_option_function<std::string>(option.name, set, option.help)
              ->type_name(option.value)
              ->required(option.required);
        } else {
          CLI::Option* added = app.add_option(option.name, *target, option.help);
          added->type_name(option.value)->required(option.required);
          if constexpr (std::is_same_v<T, std::string>) added->capture_default_str();
          // Without this, `-o a=b FILE` would take the file for a second value of -o.
          if (option.name.starts_with('-')) added->allow_extra_args(false);
        }
      },
      option.target);
}

void Declare(CLI::App& app, const Command& command) {
  app.footer(command.footer);
  app.require_subcommand(0, 1);
  for (const Option& option : command.options) Declare(app, option);
  if (command.takes_config)
    app.add_option("--config")
        ->description(R"(A TOML file of these options, such as memory = "4GB")")
        ->type_name("FILE");
  for (const Command& subcommand : command.subcommands) {
    Declare(*app.add_subcommand(subcommand.name, subcommand.summary)->group("COMMANDS"), subcommand);
  }
}

// Gives the options that the command line has left out their values from a file.
absl::Status ApplyConfig(const std::string& path, CLI::App& app) {
  const absl::StatusOr<std::string> text = ReadSettingsFile(path);
  HEADRACE_RETURN_IF_ERROR(AsWrongCall("--config", text.status()));
  const auto wrong = [&](const std::string& why) { return WrongCall(Quoted(path, 4096) + ": " + why); };
  std::istringstream lines(*text);
  std::set<std::string> seen;
  try {
    for (CLI::ConfigItem& item : CLI::ConfigTOML().from_config(lines)) {
      if (!item.parents.empty()) return wrong("write each option as NAME = VALUE, without sections");
      // What follows the name in a malformed line may be a secret.
      const std::string name =
          absl::StrReplaceAll(item.name.substr(0, item.name.find_first_of(" :")), {{"_", "-"}});
      CLI::Option* const option = app.get_option_no_throw("--" + name);
      if (option == nullptr || name == "config" || name == "help")
        return wrong("there is no option " + Quoted(name));
      if (name.size() != item.name.size()) return wrong("write it as " + name + " = VALUE");
      if (!seen.insert(name).second) return wrong(name + " is given twice");
      // As in text that is pasted from a web page. The parser would take it, and any quotes, for the value.
      for (const std::string& value : item.inputs) {
        if (value.starts_with("\u00a0") || value.ends_with("\u00a0"))
          return wrong(name + " has a no-break space beside its value; use a plain space");
      }
      if (option->count() > 0) continue;
      if (option->get_type_name() == "A,B") item.inputs = {absl::StrJoin(item.inputs, ",")};
      if (item.inputs.size() > 1 && option->get_items_expected_max() <= 1)
        return wrong(name + " takes one value; give it once, and put text in quotes");
      option->add_result(item.inputs)->run_callback();
    }
  } catch (const CLI::ParseError& error) {
    return wrong(error.what());
  }
  return absl::OkStatus();
}

// Names the first word that fits nothing, which is likelier the mistake than an option that is then missing.
std::string Unexpected(const Command& command, const std::vector<std::string>& words) {
  const auto option =
      std::ranges::find_if(words, [](const std::string& word) { return word.starts_with('-'); });
  if (option == words.end()) return Quoted(words.front()) + " was not expected";
  const std::string name = option->substr(0, option->find('='));  // The value may be a secret.
  if (name == "--table" && std::ranges::count(command.options, "TABLE", &Option::name) > 0)
    return "give the table's name without --table";
  if (name.starts_with("--") && command.footer.find("-o " + name.substr(2) + "=") != std::string::npos)
    return "write " + name + " as -o " + name.substr(2) + "=VALUE";
  return "there is no option " + Quoted(name);
}

// If a standard stream is closed, the next file that is opened gets its number, and messages would be written
// into that file. So take the number, in the mode in which the stream still fails when it is used.
void ReserveClosedStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

absl::Status Run(int argc, char** argv) {
  const Command program = Program();
  CLI::App root(program.summary, program.name);
  root.set_version_flag("--version", "headrace " HEADRACE_VERSION, "Print the version and exit");
  root.get_formatter()->enable_footer_formatting(false);
  root.get_formatter()->column_width(36);
  Declare(root, program);

  std::vector<const char*> words(argv, argv + argc);
  if (argc > 1 && std::string_view(words[1]) == "help") {
    words.erase(words.begin() + 1);
    words.push_back("--help");
  }
  std::string mistake;
  try {
    root.parse(argc, words.data());
  } catch (const CLI::CallForHelp&) {
    return Print(root.help());
  } catch (const CLI::CallForVersion& version) {
    return Print(std::string(version.what()) + "\n");
  } catch (const CLI::ParseError& error) {
    mistake = error.what();
  }

  CLI::App* app = &root;
  const Command* command = &program;
  std::string path = program.name;
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    command = &*std::ranges::find(command->subcommands, app->get_name(), &Command::name);
    path += " " + command->name;
  }
  std::vector<std::string> unknown = app->remaining();
  std::erase(unknown, "--");
  if (!command->run) {
    if (unknown.empty()) {
      std::fputs(root.help().c_str(), stderr);
      return WrongCall("a command is required");
    }
    mistake = "there is no command " + Quoted(unknown.front());
  } else if (!mistake.empty() && !unknown.empty()) {
    mistake = Unexpected(*command, unknown);
  }
  if (!mistake.empty()) return WrongCall(mistake + " (see `" + path + " --help`)");
  if (command->takes_config && app->count("--config") > 0)
    HEADRACE_RETURN_IF_ERROR(ApplyConfig(app->get_option("--config")->as<std::string>(), *app));
  return command->run();
}

}  // namespace
}  // namespace headrace::cli

int main(int argc, char** argv) {
  headrace::cli::ReserveClosedStreams();
#ifdef __GLIBC__
  // Make malloc keep freed memory. By default the buffers of each row group go back to the kernel, and
  // faulting them in again takes a tenth of a load's time.
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 12 << 20);
#endif
  const absl::Status status =
      headrace::CatchExceptions("the command", [&] { return headrace::cli::Run(argc, argv); });
  headrace::cli::SurviveBrokenPipes();
  if (!status.ok()) headrace::cli::Say(headrace::MessageOf(status));
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  // All is closed by now. The libraries' destructors would only delay the exit.
  std::fflush(nullptr);
  std::_Exit(headrace::cli::ExitCode(status));
#endif
  return headrace::cli::ExitCode(status);
}
