// headrace load
#include <algorithm>
#include <filesystem>
#include <limits>
#include <memory>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <arrow/record_batch.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/interrupt.h"
#include "cli/progress_bar.h"
#include "cli/receipt.h"
#include "cli/rejects_file.h"
#include "cli/row_output.h"
#include "cli/values.h"
#include "columnar/arrow_status.h"
#include "columnar/keyed_table.h"
#include "expr/syntax.h"
#include "headrace/adbc.h"
#include "headrace/columnar.h"
#include "headrace/files.h"
#include "io/listing.h"
#include "lake/schema/parse_columns.h"
#include "pipeline/transform.h"
#include "sources/arrow_source.h"
#include "sources/file_options.h"
#include "sources/preview_files.h"

namespace headrace::cli {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

struct LoadArguments {
  std::vector<std::string> files;
  std::optional<std::string> from;
  std::optional<std::string> query;
  std::optional<std::string> from_command;
  std::string table;
  Destination destination;
  std::optional<std::string> label;
  bool replace = false;
  std::optional<std::string> replace_where;
  bool allow_empty = false;
  std::optional<std::string> where;
  std::vector<std::string> derive;
  std::vector<std::string> exclude;
  std::optional<std::string> filename_column;
  bool new_files_only = false;
  std::optional<std::string> key;
  std::optional<std::string> partitioned_by;
  std::optional<std::string> sorted_by;
  std::string on_new_column = "fail";
  std::optional<std::string> missing_columns;
  bool upsert = false;
  bool unordered = false;
  bool json = false;
  bool dry_run = false;
  std::optional<std::string> max_bad_rows;
  std::optional<std::string> rejects;
  std::optional<std::string> threads;
  std::string memory = "1GB";
  std::string format;
  std::optional<std::string> columns;
  std::vector<std::string> reader_options;
  std::string compression = "none";
  std::string visible_timeout = "1m";
};

absl::Status CheckOneSource(const LoadArguments& arguments) {
  if (arguments.from.has_value() != arguments.query.has_value())
    return WrongCall("--from and --query go together");
  const bool given[] = {!arguments.files.empty(), arguments.from.has_value(),
                        arguments.from_command.has_value()};
  if (std::ranges::count(given, true) != 1)
    return WrongCall(
        "one source is required: FILE, --from with --query, or --from-command (see `headrace load --help`)");
  if (arguments.from_command == "") return WrongCall("--from-command is empty");
  const bool reads_files = !arguments.format.empty() || arguments.columns ||
                           !arguments.reader_options.empty() || arguments.max_bad_rows || arguments.rejects;
  if (arguments.query && reads_files)
    return WrongCall("--format, --columns, -o, --max-bad-rows and --rejects are for files, not for --query");
  if (arguments.files.empty() && (arguments.new_files_only || arguments.filename_column))
    return WrongCall("--new-files-only and --filename-column are for files");
  return absl::OkStatus();
}

// Checks what can be checked without the table, so that a slip leaves no new lake behind.
absl::Status CheckExpressions(const LoadArguments& arguments) {
  // An unset shell variable must not turn a filter off, or a replacement into an append.
  for (const auto& [option, value] : {std::pair("--where", &arguments.where),
                                      {"--replace-where", &arguments.replace_where},
                                      {"--filename-column", &arguments.filename_column},
                                      {"--key", &arguments.key},
                                      {"--partitioned-by", &arguments.partitioned_by},
                                      {"--sorted-by", &arguments.sorted_by}}) {
    if (*value == "") return WrongCall(absl::StrCat(option, " is empty"));
  }
  if (arguments.replace && arguments.replace_where)
    return WrongCall("give either --replace or --replace-where");
  if (arguments.replace && arguments.new_files_only)
    return WrongCall("--replace with --new-files-only would lose the rows of the old files");
  if (arguments.replace_where)
    HEADRACE_RETURN_IF_ERROR(AsWrongCall("--replace-where", expr::Parse(*arguments.replace_where).status()));
  return arguments.sorted_by ? AsWrongCall("--sorted-by", ParseSortOrder(*arguments.sorted_by).status())
                             : absl::OkStatus();
}

absl::StatusOr<RowTransform> ToTransform(const LoadArguments& arguments) {
  RowTransform transform = {.where = arguments.where.value_or(""), .exclude = arguments.exclude};
  for (const std::string& text : arguments.derive) {
    const auto derived = pipeline::ParseDerivation(text);
    HEADRACE_RETURN_IF_ERROR(AsWrongCall("--derive", derived.status()));
    transform.derive.push_back(*derived);
  }
  if (const auto plan = pipeline::TransformPlan::Make(transform); !plan.ok())
    return WrongCall(plan.status().message());
  return transform;
}

absl::StatusOr<FileOptions> ToFileOptions(const LoadArguments& arguments) {
  FileOptions options{.format = arguments.format,
                      .s3_endpoint = arguments.destination.files.s3_endpoint,
                      .allow_empty = arguments.allow_empty,
                      .from_command = arguments.from_command.value_or(""),
                      .filename_column = arguments.filename_column.value_or(""),
                      .new_files_only = arguments.new_files_only};
  HEADRACE_ASSIGN_OR_RETURN(options.transform, ToTransform(arguments));
  if (arguments.threads) {
    HEADRACE_ASSIGN_OR_RETURN(options.threads, ParseInteger("--threads", *arguments.threads, 1, 1024));
  }
  if (arguments.max_bad_rows) {
    HEADRACE_ASSIGN_OR_RETURN(options.max_bad_rows, ParseInteger("--max-bad-rows", *arguments.max_bad_rows, 0,
                                                                 std::numeric_limits<int64_t>::max()));
  } else if (arguments.rejects) {
    options.max_bad_rows = std::numeric_limits<uint64_t>::max();
  }
  if (arguments.columns) {
    for (const std::string_view name : absl::StrSplit(*arguments.columns, ',')) {
      options.columns.emplace_back(absl::StripAsciiWhitespace(name));
    }
  }
  for (const std::string& option : arguments.reader_options) {
    const size_t equals = option.find('=');
    if (equals == std::string::npos) return WrongCall("-o: " + Quoted(option) + " is not NAME=VALUE");
    const auto [entry, is_new] =
        options.reader_options.emplace(option.substr(0, equals), option.substr(equals + 1));
    if (is_new) continue;
    if (entry->first != "null") return WrongCall("-o: " + Quoted(entry->first) + " is given twice");
    absl::StrAppend(&entry->second, "\n", option.substr(equals + 1));
  }
  if (const auto read = sources::ToReadOptions(options); !read.ok())
    return WrongCall(read.status().message());
  return options;
}

absl::StatusOr<Compression> ParseCompression(const std::string& name) {
  if (name == "none") return Compression::kNone;
  if (name == "lz4") return Compression::kLz4;
  if (name == "zstd") return Compression::kZstd;
  return WrongCall("--compression: " + Quoted(name) + " is not none, lz4 or zstd");
}

absl::StatusOr<OnNewColumn> ParseOnNewColumn(const std::string& name) {
  if (name == "fail") return OnNewColumn::kFail;
  if (name == "ignore") return OnNewColumn::kIgnore;
  if (name == "add") return OnNewColumn::kAdd;
  return WrongCall("--on-new-column: " + Quoted(name) + " is not fail, ignore or add");
}

absl::StatusOr<std::optional<MissingColumns>> ParseMissingColumns(const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  if (name == "keep") return MissingColumns::kKeep;
  if (name == "default") return MissingColumns::kDefault;
  return WrongCall("--missing-columns: " + Quoted(*name) + " is not keep or default");
}

absl::Status Report(const LoadArguments& arguments, const Receipt& receipt, absl::Duration time) {
  if (arguments.json) {
    JsonLine line;
    AddReceipt(receipt, line).Add("bad_rows", receipt.bad_rows);
    return Print(line.Add("duplicate", receipt.duplicate).Add("visible", receipt.visible).Finish());
  }
  if (receipt.duplicate) {
    Say(absl::StrFormat("nothing added: the label %s is already in %s (%s)", Quoted(receipt.label),
                        arguments.table, Summary(receipt)));
  } else if (arguments.new_files_only && receipt.rows == 0 && !receipt.snapshot && receipt.visible) {
    Say("nothing added: there are no new files for " + arguments.table);
  } else {
    Say(absl::StrFormat("loaded %s: %s, in %.2f s", arguments.table, Summary(receipt),
                        absl::ToDoubleSeconds(time)));
  }
  if (!receipt.visible)
    Say("readers do not see it yet; to follow it with `headrace status`, its label is " +
        Quoted(receipt.label, 256));
  return absl::OkStatus();
}

// Tells the user how the reading goes, and keeps the bad rows.
class Watcher {
 public:
  absl::Status Watch(const LoadArguments& arguments, FileOptions& options) {
    if (arguments.rejects) {
      // Files that an earlier run has loaded are not read again, so their bad rows must stay listed.
      const auto on_wait = [&] {
        Say("waiting for another run that writes " + Printable(*arguments.rejects));
      };
      HEADRACE_ASSIGN_OR_RETURN(rejects_,
                                RejectsFile::Open(*arguments.rejects, arguments.new_files_only, on_wait));
    }
    if (arguments.rejects && !arguments.files.empty()) {
      HEADRACE_ASSIGN_OR_RETURN(const auto files, io::ListFiles(arguments.files, options.s3_endpoint, nullptr,
                                                                arguments.new_files_only));
      std::error_code ignored;
      for (const io::SourceFile& file : files) {
        if (!std::filesystem::equivalent(file.path == "-" ? "/dev/stdin" : file.path, *arguments.rejects,
                                         ignored))
          continue;
        return WrongCall("--rejects: " + Quoted(*arguments.rejects) + " is among the files to load");
      }
    }
    options.on_progress = [this](const FileProgress& progress) {
      // Ctrl-C also ends the program that writes to our standard input. Notice the signal now, so that the
      // early end of the input is not committed as a complete load.
      if (interrupt_ != nullptr) interrupt_->CatchUp();
      // An error can be ignored here, because Add calls Begin again for the first bad row.
      if (rejects_) rejects_->Begin().IgnoreError();
      bar_.Show(progress);
    };
    options.on_restart = [this](const absl::Status& cause) {
      bar_.Clear();
      if (!first_bad_stays_) first_bad_.reset();
      if (rejects_) rejects_->Restart();
      Say(absl::StrCat(
          absl::IsInvalidArgument(cause) ? "starting again after a look at all rows: " : "starting again: ",
          MessageOf(cause)));
    };
    options.on_commit = [this] {
      first_bad_stays_ = first_bad_.has_value();
      if (rejects_) rejects_->Keep();
    };
    options.on_notice = [this](const std::string& notice) {
      bar_.Clear();
      Say(notice);
    };
    options.on_bad_row = [this](const BadRow& row) {
      if (!first_bad_) first_bad_ = row;
      return rejects_ ? rejects_->Add(row) : absl::OkStatus();
    };
    return absl::OkStatus();
  }

  void StopWith(Interrupt& interrupt, FileOptions& options) {
    interrupt_ = &interrupt;
    options.stop = interrupt.token();
  }

  void End(uint64_t bad_rows) {
    bar_.Clear();
    if (bad_rows == 0 || !first_bad_) return;
    Say(absl::StrCat("left out ", bad_rows, bad_rows == 1 ? " bad row: " : " bad rows, the first being ",
                     first_bad_->file, ":", first_bad_->line,
                     first_bad_->column.empty() ? "" : ", column " + Quoted(first_bad_->column), ": ",
                     first_bad_->cause));
  }

 private:
  ProgressBar bar_;
  Interrupt* interrupt_ = nullptr;
  std::unique_ptr<RejectsFile> rejects_;
  std::optional<BadRow> first_bad_;
  bool first_bad_stays_ = false;  // Its transaction has committed.
};

// Null if there is no such table, no lake or database yet, or no destination.
absl::StatusOr<std::shared_ptr<arrow::Schema>> ColumnsOfTable(const LoadArguments& arguments) {
  if (!arguments.destination.is_given()) return nullptr;
  const absl::StatusOr<Connection> connection = Connect(arguments.destination);
  // For a database, NotFound may also mean that its driver is missing.
  const bool is_missing = absl::IsNotFound(connection.status()) &&
                          !absl::StrContains(connection.status().message(), "ADBC driver");
  if (!arguments.destination.server && is_missing) return nullptr;
  HEADRACE_RETURN_IF_ERROR(connection.status());
  const absl::StatusOr<TableSchema> table = connection->ingest().Describe(arguments.table);
  if (absl::IsNotFound(table.status()) || absl::IsUnimplemented(table.status())) return nullptr;
  HEADRACE_RETURN_IF_ERROR(table.status());
  return DecodeSchema(table->schema);
}

// `query` is null for files.
absl::Status DryRun(const LoadArguments& arguments, arrow::RecordBatchReader* query,
                    OnNewColumn on_new_column, const FileOptions& options, Watcher& watcher) {
  HEADRACE_ASSIGN_OR_RETURN(auto table, ColumnsOfTable(arguments));
  if (arguments.upsert) table = TableForUpserts(std::move(table));
  const absl::StatusOr<FilePreview> preview =
      query != nullptr ? PreviewArrow(*query, table.get(), on_new_column, options)
                       : PreviewFiles(arguments.files, table, on_new_column, options);
  watcher.End(preview.ok() ? preview->bad_rows : 0);
  HEADRACE_RETURN_IF_ERROR(preview.status());
  const std::string named = arguments.table.empty() ? ""
                                                    : absl::StrCat("table: ", Printable(arguments.table),
                                                                   table ? " (exists)\n" : " (new)\n");
  HEADRACE_RETURN_IF_ERROR(Print(absl::StrCat("format: ", preview->format, "\n", named, "\n")));
  HEADRACE_ASSIGN_OR_RETURN(const auto rows,
                            FromArrow(arrow::RecordBatchReader::Make(preview->first_rows, preview->schema)));
  return WriteTable(*rows, preview->rows, Print, "");
}

absl::Status Load(const LoadArguments& arguments) {
  const absl::Time start = SteadyNow();
  SurviveBrokenPipes();
  HEADRACE_RETURN_IF_ERROR(CheckOneSource(arguments));
  HEADRACE_RETURN_IF_ERROR(CheckExpressions(arguments));
  const bool needs_table = !arguments.dry_run || arguments.destination.is_given();
  if (needs_table && arguments.table.empty())
    return WrongCall("--table is required (see `headrace load --help`)");
  HEADRACE_ASSIGN_OR_RETURN(FileOptions options, ToFileOptions(arguments));
  if (arguments.label) HEADRACE_RETURN_IF_ERROR(CheckLabel(*arguments.label));
  if (arguments.dry_run && arguments.json) return WrongCall("--dry-run has no receipt for --json to print");
  HEADRACE_ASSIGN_OR_RETURN(const OnNewColumn on_new_column, ParseOnNewColumn(arguments.on_new_column));
  HEADRACE_ASSIGN_OR_RETURN(const auto missing_columns, ParseMissingColumns(arguments.missing_columns));
  HEADRACE_ASSIGN_OR_RETURN(const absl::Duration visible_timeout,
                            ParseAge("--visible-timeout", arguments.visible_timeout));
  ClientOptions client;
  HEADRACE_ASSIGN_OR_RETURN(client.compression, ParseCompression(arguments.compression));

  // With a lake or a database there is no client, so most of the memory goes to the local server, which
  // writes the rows.
  HEADRACE_ASSIGN_OR_RETURN(const size_t memory, ParseSize("--memory", arguments.memory, 32 * kMiB));
  const size_t share = arguments.destination.server ? memory / 2 : memory / 8;
  options.memory_bytes = share;
  client.memory_bytes = std::min(share, client.memory_bytes);
  // The server's memory and key_memory_bytes below may overlap, because a publish starts only after the
  // load's rows have been written.
  ServerOptions server{.tasks_per_load = options.threads, .memory_bytes = memory - share};
  server.reserve_slots = 1;  // There is one stream, and fewer slots allow larger chunks.

  // A mistyped file name or query should not leave a new, empty lake behind. An inbox may be too large to
  // list twice on every run.
  std::error_code ignored;
  const bool is_later_run =
      arguments.new_files_only && (arguments.destination.server ||
                                   std::filesystem::exists(arguments.destination.lake.value_or(""), ignored));
  if (!arguments.files.empty() && !is_later_run)
    HEADRACE_RETURN_IF_ERROR(
        io::ListFiles(arguments.files, options.s3_endpoint, nullptr, arguments.new_files_only).status());
  std::stop_source stop_query;
  std::shared_ptr<arrow::RecordBatchReader> query;
  if (arguments.query) {
    HEADRACE_ASSIGN_OR_RETURN(query, ReadQuery({*arguments.from, *arguments.query, stop_query.get_token()}));
  }
  Watcher watcher;
  HEADRACE_RETURN_IF_ERROR(watcher.Watch(arguments, options));
  if (arguments.dry_run) return DryRun(arguments, query.get(), on_new_column, options, watcher);
  HEADRACE_ASSIGN_OR_RETURN(const Connection connection,
                            Connect(arguments.destination, client, server,
                                    {.create_if_missing = true, .key_memory_bytes = memory / 2}));

  Interrupt interrupt;
  watcher.StopWith(interrupt, options);
  options.retry_for = connection.local_server ? absl::ZeroDuration() : connection.timeout;
  const std::stop_callback cancel_query(options.stop, [&] { stop_query.request_stop(); });
  const LoadSpec spec = {.table = arguments.table,
                         .order = arguments.unordered ? Order::kUnordered : Order::kParallel,
                         .label = arguments.label.value_or(""),
                         .replace = arguments.replace,
                         .on_new_column = on_new_column,
                         .visible_timeout = visible_timeout,
                         .replace_where = arguments.replace_where.value_or(""),
                         .shape = {arguments.key ? SplitNames(*arguments.key) : std::vector<std::string>(),
                                   arguments.partitioned_by.value_or(""), arguments.sorted_by.value_or("")},
                         .missing_columns = missing_columns,
                         .upsert = arguments.upsert,
                         .source = query ? "a query" : ""};
  const absl::StatusOr<Receipt> receipt =
      query ? LoadArrow(connection.ingest(), *query, spec, options)
            : LoadFiles(connection.ingest(), arguments.files, spec, options);
  watcher.End(receipt.ok() ? receipt->bad_rows : 0);
  if (!receipt.ok() && options.stop.stop_requested()) ExitIfStuck(receipt.status());
  HEADRACE_RETURN_IF_ERROR(receipt.status());
  // The load has committed, so a failure to print must not change the exit code. A script that retried would
  // load the rows twice.
  if (const absl::Status printed = Report(arguments, *receipt, SteadyNow() - start); !printed.ok()) {
    Say("the load succeeded, but " + MessageOf(printed));
  }
  // Publish the commit here, because without a server no other process would.
  if (connection.lake && !receipt->visible) {
    if (const absl::Status published = connection.lake->Publish(arguments.table); !published.ok())
      Say("the load has committed, and the next load or flush will try again to publish it: " +
          MessageOf(published));
  }
  return absl::OkStatus();
}

}  // namespace

Command LoadCommand() {
  const auto arguments = std::make_shared<LoadArguments>();
  std::vector<Option> options = {
      {"FILE", "", "Files, folders, patterns or s3:// paths, in order; - is standard input",
       &arguments->files},
      {"--from", "URI", "In place of files: postgresql://..., sqlite:PATH or duckdb:PATH", &arguments->from},
      {"--query", "SQL", "With --from: the SELECT whose rows to load", &arguments->query},
      {"--from-command", "COMMAND", "In place of files: load its output, and commit only if it succeeds",
       &arguments->from_command},
      {"--table", "TABLE", "Required: the table, created from the files if it is missing", &arguments->table},
  };
  arguments->destination.Declare(options);
  options.insert(
      options.end(),
      {
          {"--label", "LABEL", "Load at most once under this name, so that a retry is safe",
           &arguments->label},
          {"--replace", "", "Replace the table's rows instead of adding to them", &arguments->replace},
          {"--replace-where", "EXPR", "Replace the table's rows that meet this condition, such as one day",
           &arguments->replace_where},
          {"--allow-empty", "", "Let a load without rows replace rows", &arguments->allow_empty},
          {"--new-files-only", "", "Load only the files that this option has not yet loaded into the table",
           &arguments->new_files_only},
          {"--where", "EXPR", "Load only the rows that meet this condition", &arguments->where},
          {"--derive", "'NAME = EXPR'", "Compute a column; may be repeated", &arguments->derive},
          {"--exclude", "COLUMN", "Leave out a column; may be repeated", &arguments->exclude},
          {"--filename-column", "NAME", "Put the path of each row's file into this column",
           &arguments->filename_column},
          {"--key", "A,B,...", "The primary key of the table: given to a new one, or else checked",
           &arguments->key},
          {"--partitioned-by", "SQL", "Likewise its partitions, such as 'year(day), country'",
           &arguments->partitioned_by},
          {"--sorted-by", "SQL", "Likewise its sort order", &arguments->sorted_by},
          {"--on-new-column", "WHAT", "For a column that the table lacks: fail, ignore or add",
           &arguments->on_new_column},
          {"--missing-columns", "WHAT",
           "For a column that an upsert lacks: keep (the default, but for JSON) or default",
           &arguments->missing_columns},
          {"--upsert", "", "In a database, replace or delete rows by the table's primary key",
           &arguments->upsert},
          {"--format", "FORMAT", "csv, json, parquet or arrow (default: told from the content)",
           &arguments->format},
          {"--columns", "A,B,...", "Names for the files' columns, in the files' order", &arguments->columns},
          {"-o,--option", "NAME=VALUE", "How to read text; see below", &arguments->reader_options},
          {"--max-bad-rows", "N", "Leave out up to this many bad rows (default: 0, or any with --rejects)",
           &arguments->max_bad_rows},
          {"--rejects", "FILE", "Write the bad rows here, with their places and causes", &arguments->rejects},
          {"--dry-run", "", "Read the files and show their format, types and first rows; load nothing",
           &arguments->dry_run},
          {"--threads", "N", "Threads that read and write (default: one per core)", &arguments->threads},
          {"--unordered", "", "Let rows land in any order", &arguments->unordered},
          {"--memory", "SIZE", "The most memory to hold rows in", &arguments->memory},
          {"--compression", "CODEC", "On the wire: none, lz4 or zstd", &arguments->compression},
          {"--visible-timeout", "TIME", "With a primary key: how long to wait until readers see the commit",
           &arguments->visible_timeout},
          arguments->destination.files.CommitMessage(),
          {"--json", "", "Print the receipt as JSON", &arguments->json},
      });
  return {
      .name = "load",
      .summary = "Load CSV, JSON, Parquet or Arrow files, or a query, into a table",
      .footer =
          R"(All the files load as one transaction, in order. Folders are read recursively.
A zip or tar archive stands for its files, and so does a quoted pattern such as 'logs/*.csv'.
Files may be compressed with gzip, zstd, LZ4, bzip2 or xz.

What these options leave unsaid is told from the file. Where that is in doubt, the load stops and asks.
  -o delimiter=TEXT      between fields, such as ; or || or tab or \x01, or spaces for any run of them
  -o row_delimiter=TEXT  between rows, in place of line ends
  -o quote=CHAR|none     in place of "
  -o escape=CHAR         makes text of a delimiter, quote or escape after it; \ also gives \n and \t
  -o comment=CHAR        starts a line that is passed over
  -o header=true|false   whether the first line names the columns
  -o skip=N              lines to pass over at the start of each file
  -o skip_after_header=N lines to pass over below the header
  -o skip_footer=N       lines to pass over at the end, not counting blank ones
  -o null=TEXT           an unquoted text that stands for NULL; may be given several times
  -o decimal=.|,         the decimal mark
For CSV and JSON:
  -o date_format=FORMAT  such as %d/%m/%Y
  -o timezone=ZONE       of times that name none, such as Europe/Paris
  -o encoding=NAME       if it is not UTF-8, such as windows-1252 or shift_jis
  -o types=COLUMNS       the types of some new columns, such as "zip VARCHAR, day DATE"
For JSON:
  -o json_root=PATH      where the rows are, such as $.data
  -o envelope=debezium   apply Debezium's events to a table with a primary key
For any format:
  -o time_precision=truncate  drop the digits of a time that its column does not keep

Examples:
  headrace load orders.csv --table orders --lake ./lake
  headrace load exports/ --table orders --server 127.0.0.1:7420 --label exports-2026-12
  headrace load inbox/ --table orders --lake ./lake --new-files-only --partitioned-by day \
      --derive 'day = placed::DATE' --where 'total > 0' --exclude card_number
  headrace load fixed.csv --table orders --lake ./lake --replace-where "day = '2026-12-30'"
  headrace load events.jsonl.gz --table events --lake ./lake --rejects bad.csv
  headrace load --from postgresql://localhost/shop --query 'SELECT * FROM orders' --table orders --lake ./lake
  headrace load orders.csv --table orders --adbc sqlite --uri shop.sqlite
  sort rows.tsv | headrace load - --table t --lake ./lake --columns id,name -o 'null=\N')",
      .options = std::move(options),
      .run =
          [arguments] {
            // A dry run without a table only looks at the files.
            if (!arguments->dry_run || !arguments->table.empty()) arguments->destination.ReadEnvironment();
            return Load(*arguments);
          },
  };
}

}  // namespace headrace::cli
