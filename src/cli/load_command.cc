// headrace load
#include <algorithm>
#include <memory>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/interrupt.h"
#include "cli/progress_bar.h"
#include "cli/receipt.h"
#include "cli/values.h"
#include "formats/source_files.h"
#include "headrace/files.h"

namespace headrace::cli {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

struct LoadArguments {
  std::vector<std::string> files;
  std::string table;
  Destination destination;
  std::optional<std::string> label;
  bool replace = false;
  bool unordered = false;
  bool json = false;
  std::optional<std::string> threads;
  std::string memory = "1GB";
  std::string format;
  std::optional<std::string> columns;
  std::vector<std::string> reader_options;
  std::string compression = "none";
};

absl::StatusOr<FileOptions> ToFileOptions(const LoadArguments& arguments) {
  FileOptions options{.format = arguments.format};
  if (arguments.threads) {
    HEADRACE_ASSIGN_OR_RETURN(options.threads, ParseInteger("--threads", *arguments.threads, 1, 1024));
  }
  if (arguments.columns) {
    for (const std::string_view name : absl::StrSplit(*arguments.columns, ',')) {
      options.columns.emplace_back(absl::StripAsciiWhitespace(name));
    }
  }
  for (const std::string& option : arguments.reader_options) {
    const size_t equals = option.find('=');
    if (equals == std::string::npos) return WrongCall("-o: " + Quoted(option) + " is not NAME=VALUE");
    if (!options.reader_options.emplace(option.substr(0, equals), option.substr(equals + 1)).second) {
      return WrongCall("-o: " + Quoted(option.substr(0, equals)) + " is given twice");
    }
  }
  if (const absl::Status status = CheckFileOptions(options); !status.ok()) return WrongCall(status.message());
  return options;
}

absl::StatusOr<Compression> ParseCompression(const std::string& name) {
  if (name == "none") return Compression::kNone;
  if (name == "lz4") return Compression::kLz4;
  if (name == "zstd") return Compression::kZstd;
  return WrongCall("--compression: " + Quoted(name) + " is not none, lz4 or zstd");
}

absl::Status Report(const LoadArguments& arguments, const Receipt& receipt, absl::Duration time) {
  if (arguments.json) {
    return Print(absl::StrCat("{", JsonMembers(receipt), R"(, "duplicate": )",
                              receipt.duplicate ? "true" : "false", "}\n"));
  }
  if (receipt.duplicate) {
    Say(absl::StrFormat("nothing added: the label %s is already in %s (%s)", Quoted(receipt.label),
                        arguments.table, Summary(receipt)));
  } else {
    Say(absl::StrFormat("loaded %s: %s, in %.2f s", arguments.table, Summary(receipt),
                        absl::ToDoubleSeconds(time)));
  }
  return absl::OkStatus();
}

absl::Status Load(const LoadArguments& arguments) {
  const absl::Time start = absl::Now();
  HEADRACE_ASSIGN_OR_RETURN(FileOptions options, ToFileOptions(arguments));
  if (arguments.label) HEADRACE_RETURN_IF_ERROR(CheckLabel(*arguments.label));
  ClientOptions client;
  HEADRACE_ASSIGN_OR_RETURN(client.compression, ParseCompression(arguments.compression));

  // With a lake the two halves are a socket pair apart, so most goes to where Parquet is written.
  HEADRACE_ASSIGN_OR_RETURN(const size_t memory, ParseSize("--memory", arguments.memory, 32 * kMiB));
  const size_t share = arguments.destination.lake ? memory / 8 : memory / 2;
  options.memory_bytes = share;
  client.memory_bytes = std::min(share, client.memory_bytes);
  const ServerOptions server{.tasks_per_load = options.threads, .memory_bytes = memory - 2 * share};

  // A mistyped file name should not leave a new, empty lake behind.
  HEADRACE_RETURN_IF_ERROR(formats::ListFiles(arguments.files).status());
  HEADRACE_ASSIGN_OR_RETURN(const Connection connection,
                            Connect(arguments.destination, client, server, {.create_if_missing = true}));

  Interrupt interrupt;
  ProgressBar bar;
  options.stop = interrupt.token();
  options.retry_for = connection.local_server ? absl::ZeroDuration() : connection.timeout;
  options.on_progress = [&](const FileProgress& progress) {
    // Ctrl-C also ends whatever writes to our pipe, and that end must not commit as if it were the data's.
    interrupt.CatchUp();
    bar.Show(progress);
  };
  options.on_restart = [&](const absl::Status& cause) {
    bar.Clear();
    Say(absl::StrCat(
        absl::IsInvalidArgument(cause) ? "starting again with wider types: " : "starting again: ",
        MessageOf(cause)));
  };
  const absl::StatusOr<Receipt> receipt =
      LoadFiles(*connection.client, arguments.files,
                {.table = arguments.table,
                 .order = arguments.unordered ? Order::kUnordered : Order::kParallel,
                 .label = arguments.label.value_or(""),
                 .replace = arguments.replace},
                options);
  bar.Clear();
  HEADRACE_RETURN_IF_ERROR(receipt.status());
  // The rows are in. An exit code that said otherwise would have them loaded twice.
  if (const absl::Status printed = Report(arguments, *receipt, absl::Now() - start); !printed.ok()) {
    Say("the load succeeded, but " + MessageOf(printed));
  }
  return absl::OkStatus();
}

}  // namespace

Command LoadCommand() {
  const auto arguments = std::make_shared<LoadArguments>();
  std::vector<Option> options = {
      {"FILE", "", "Files or folders, loaded in this order; - is standard input", &arguments->files, true},
      {"--table", "TABLE", "The table, created from the files if it is missing", &arguments->table, true},
  };
  arguments->destination.Declare(options);
  options.insert(
      options.end(),
      {
          {"--label", "LABEL", "Load at most once under this name, so that a retry is safe",
           &arguments->label},
          {"--replace", "", "Replace the table's rows instead of adding to them", &arguments->replace},
          {"--format", "FORMAT", "csv, parquet or arrow (default: told from the content)",
           &arguments->format},
          {"--columns", "A,B,...", "Names for the files' columns, in the files' order", &arguments->columns},
          {"-o,--option", "NAME=VALUE", "How to read CSV; see below", &arguments->reader_options},
          {"--threads", "N", "Threads that read and write (default: one per core)", &arguments->threads},
          {"--unordered", "", "Let rows land in any order", &arguments->unordered},
          {"--memory", "SIZE", "The most memory to hold rows in", &arguments->memory},
          {"--compression", "CODEC", "On the wire: none, lz4 or zstd", &arguments->compression},
          {"--json", "", "Print the receipt as JSON", &arguments->json},
      });
  return {
      .name = "load",
      .summary = "Load CSV, Parquet or Arrow files into a table",
      .footer = R"(All the files load as one transaction, in order. They may be gzip or zstd files.

CSV options:
  -o delimiter=CHAR     one character, or tab (default: , ; tab or |, as the first lines show)
  -o header=true|false  whether the first line names the columns
  -o null=TEXT          the unquoted text that stands for NULL (default: an empty field)

Examples:
  headrace load orders.csv --table orders --lake ./lake
  headrace load exports/ --table orders --server 127.0.0.1:7420 --label exports-2026-12
  sort rows.tsv | headrace load - --table t --lake ./lake --columns id,name -o 'null=\N')",
      .options = std::move(options),
      .run = [arguments] { return Load(*arguments); },
  };
}

}  // namespace headrace::cli
