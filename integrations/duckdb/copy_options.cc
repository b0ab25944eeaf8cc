#include "copy_options.h"

#include <duckdb/main/config.hpp>
#include <functional>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "errors.h"

namespace headrace::duck {
namespace {

// One option of the statement, such as LABEL 'x'. Each call throws unless the option has that form.
class GivenOption {
 public:
  GivenOption(const std::string& name, const duckdb::vector<duckdb::Value>& values)
      : name_(absl::AsciiStrToUpper(name)), values_(values) {}

  bool Flag() const {
    return values_.empty() || Single().DefaultCastAs(duckdb::LogicalType::BOOLEAN).GetValue<bool>();
  }

  // An empty LABEL or REPLACE_WHERE, as from an unset variable, would quietly do something else.
  std::string Text() const {
    std::string text = Single().ToString();
    if (text.empty()) Refuse("must not be empty");
    return text;
  }

  // As in (a, b), ['a', 'b'] or 'a, b'.
  std::vector<std::string> Names() const {
    const bool is_list = values_.size() == 1 && values_[0].type().id() == duckdb::LogicalTypeId::LIST;
    std::vector<std::string> names;
    if (values_.size() > 1 || is_list) {
      for (const duckdb::Value& name : is_list ? duckdb::ListValue::GetChildren(values_[0]) : values_)
        names.push_back(name.ToString());
      return names;
    }
    names = absl::StrSplit(Text(), ',');
    for (std::string& name : names) absl::StripAsciiWhitespace(&name);
    return names;
  }

  template <typename T>
  T OneOf(const std::map<std::string, T>& choices) const {
    const auto chosen = choices.find(absl::AsciiStrToLower(Text()));
    if (chosen == choices.end()) Refuse("must be one of " + KeysOf(choices));
    return chosen->second;
  }

  static std::string KeysOf(const auto& map) {
    return absl::StrJoin(map, ", ", [](std::string* out, const auto& entry) { *out += entry.first; });
  }

  [[noreturn]] void Refuse(const std::string& why) const {
    throw duckdb::Exception(duckdb::ExceptionType::BINDER, "Headrace: the option " + name_ + " " + why);
  }

 private:
  const duckdb::Value& Single() const {
    if (values_.size() != 1) Refuse("takes one value");
    return values_[0];
  }

  const std::string name_;
  const duckdb::vector<duckdb::Value>& values_;
};

void ReadUrl(CopyOptions& options) {
  std::string_view rest = options.url;
  const bool has_scheme = absl::ConsumePrefix(&rest, "headrace://");
  // The path of a Unix socket has slashes of its own.
  const size_t slash = rest.starts_with("unix:") ? rest.rfind('/') : rest.find('/');
  if (!has_scheme || slash == std::string_view::npos || slash + 1 == rest.size())
    Check(RefusedError("COPY needs a target such as 'headrace://HOST:PORT/TABLE'"));
  options.client.address = rest.substr(0, slash);
  options.spec.table = rest.substr(slash + 1);
  if (!rest.starts_with("unix:") && options.client.address.find('@') != std::string::npos)
    Check(RefusedError(
        "the target takes no credentials; put the token in CREATE SECRET (TYPE headrace, TOKEN ...)"));
}

}  // namespace

CopyOptions CopyOptions::Read(const duckdb::CopyInfo& statement) {
  CopyOptions options = {.url = statement.file_path};
  ReadUrl(options);
  LoadSpec& spec = options.spec;
  spec.source = "DuckDB";
  using Given = const GivenOption&;
  const std::map<std::string, std::function<void(Given)>> readers = {
      {"LABEL", [&](Given given) { spec.label = given.Text(); }},
      {"REPLACE", [&](Given given) { spec.replace = given.Flag(); }},
      {"REPLACE_WHERE", [&](Given given) { spec.replace_where = given.Text(); }},
      {"ALLOW_EMPTY", [&](Given given) { options.allow_empty = given.Flag(); }},
      {"UPSERT", [&](Given given) { spec.upsert = given.Flag(); }},
      {"KEY", [&](Given given) { spec.shape.key = given.Names(); }},
      {"PARTITIONED_BY", [&](Given given) { spec.shape.partitioned_by = given.Text(); }},
      {"SORTED_BY", [&](Given given) { spec.shape.sorted_by = given.Text(); }},
      {"ON_NEW_COLUMN",
       [&](Given given) {
         using enum OnNewColumn;
         spec.on_new_column = given.OneOf<OnNewColumn>({{"fail", kFail}, {"ignore", kIgnore}, {"add", kAdd}});
       }},
      {"MISSING_COLUMNS",
       [&](Given given) {
         using enum MissingColumns;
         spec.missing_columns = given.OneOf<MissingColumns>({{"keep", kKeep}, {"default", kDefault}});
       }},
      {"PRESERVE_ORDER", [&](Given given) { options.preserve_order = given.Flag(); }},
      {"COMPRESSION",
       [&](Given given) {
         using enum Compression;
         options.client.compression =
             given.OneOf<Compression>({{"none", kNone}, {"lz4", kLz4}, {"zstd", kZstd}});
       }},
      {"MEMORY",
       [&](Given given) { options.client.memory_bytes = duckdb::DBConfig::ParseMemoryLimit(given.Text()); }},
  };
  for (const auto& [name, values] : statement.options) {
    const GivenOption given(name, values);
    const auto reader = readers.find(absl::AsciiStrToUpper(name));
    if (reader == readers.end()) given.Refuse("is none of " + GivenOption::KeysOf(readers));
    reader->second(given);
  }
  spec.keep_label = !spec.label.empty();
  return options;
}

}  // namespace headrace::duck
