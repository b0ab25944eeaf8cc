// headrace completion
#include <memory>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "cli/command.h"

namespace headrace::cli {
namespace {

// Both scripts follow the words that are typed so far down the tree of commands, and then offer that
// command's subcommands or options. Anything else is left to the completion of file names.
constexpr std::string_view kBashScript = R"(_headrace() {
  local command=headrace word offered typed=${COMP_WORDS[COMP_CWORD]}
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$command $word" in @COMMANDS@) command="$command $word" ;; esac
  done
  case $command in
@OFFERS@  esac
  COMPREPLY=()
  if [[ $typed == -* || $offered != -* ]]; then mapfile -t COMPREPLY < <(compgen -W "$offered" -- "$typed"); fi
}
complete -o default -F _headrace headrace
)";

constexpr std::string_view kZshScript = R"(#compdef headrace
_headrace() {
  local command=headrace word offered typed=${words[CURRENT]}
  for word in "${(@)words[2,CURRENT-1]}"; do
    case "$command $word" in @COMMANDS@) command="$command $word" ;; esac
  done
  case $command in
@OFFERS@  esac
  if [[ $typed == -* || $offered != -* ]]; then compadd -- ${=offered}; else _files; fi
}
if [[ ${funcstack[1]} == _headrace ]]; then _headrace; else compdef _headrace headrace; fi
)";

// Adds the command and those below it. `path` is such as "headrace table create".
void ListOffers(const Command& command, const std::string& path, std::vector<std::string>& paths,
                std::string& offers) {
  paths.push_back("'" + path + "'");
  std::vector<std::string> words;
  for (const Command& subcommand : command.subcommands) {
    words.push_back(subcommand.name);
    ListOffers(subcommand, path + " " + subcommand.name, paths, offers);
  }
  for (const Option& option : command.options) {
    if (option.name.starts_with('-')) words.push_back(absl::StrReplaceAll(option.name, {{",", " "}}));
  }
  if (command.takes_config) words.emplace_back("--config");
  words.emplace_back("--help");
  absl::StrAppend(&offers, "    '", path, "') offered='", absl::StrJoin(words, " "), "' ;;\n");
}

absl::Status PrintCompletion(const Command& program, const std::string& shell) {
  if (shell != "bash" && shell != "zsh")
    return WrongCall("the shell must be bash or zsh, not " + Quoted(shell));
  std::vector<std::string> paths;
  std::string offers;
  ListOffers(program, program.name, paths, offers);
  return Print(absl::StrReplaceAll(shell == "bash" ? kBashScript : kZshScript,
                                   {{"@COMMANDS@", absl::StrJoin(paths, " | ")}, {"@OFFERS@", offers}}));
}

}  // namespace

Command CompletionCommand(Command (*program)()) {
  const auto shell = std::make_shared<std::string>();
  return {
      .name = "completion",
      .summary = "Print a script that completes commands and options in bash or zsh",
      .footer = R"sh(Put one of these lines into ~/.bashrc, or into ~/.zshrc after compinit:
  eval "$(headrace completion bash)"
  eval "$(headrace completion zsh)")sh",
      .options = {{"SHELL", "", "bash or zsh", shell.get(), true}},
      .run = [program, shell] { return PrintCompletion(program(), *shell); },
  };
}

}  // namespace headrace::cli
