#include "formats/column_names.h"

#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/type.h>

#include "columnar/keyed_table.h"

namespace headrace::formats {

std::string LooseName(std::string_view name) {
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(name),
      {{" ", ""}, {"\t", ""}, {"\r", ""}, {"\n", ""}, {"\u00a0", ""}, {"-", ""}, {"_", ""}});
}

std::vector<std::string> FitNames(std::vector<std::string> names, const std::vector<std::string>& known) {
  // A made-up name must not take one that a later column has by right.
  std::set<std::string> taken;
  std::vector<size_t> unnamed;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty() || !taken.insert(absl::AsciiStrToLower(names[i])).second) unnamed.push_back(i);
  }
  std::map<std::string, int> repeats;
  for (const size_t i : unnamed) {
    const std::string stem = names[i].empty() ? absl::StrCat("column", i + 1) : names[i];
    int& count = repeats[absl::AsciiStrToLower(stem)];
    names[i] = stem;
    while (!taken.insert(absl::AsciiStrToLower(names[i])).second)
      names[i] = absl::StrCat(stem, "_", ++count + 1);
  }

  std::map<std::string, std::string> exact;
  std::multimap<std::string, std::string> loose;  // The known names that no name matches exactly.
  for (const std::string& name : known) {
    exact.emplace(absl::AsciiStrToLower(name), name);
    if (!taken.contains(absl::AsciiStrToLower(name))) loose.emplace(LooseName(name), name);
  }
  for (std::string& name : names) {
    if (const auto found = exact.find(absl::AsciiStrToLower(name)); found != exact.end()) {
      name = found->second;
    } else if (const std::string key = LooseName(name);
               loose.count(key) == 1 && !IsOperationColumn(name) && !IsKeepColumn(name)) {
      name = loose.extract(key).mapped();
    }
  }
  return names;
}

std::shared_ptr<arrow::DataType> WithFieldNames(const std::shared_ptr<arrow::DataType>& type) {
  if (type->id() != arrow::Type::STRUCT && type->id() != arrow::Type::LIST) return type;
  arrow::FieldVector fields = type->fields();
  std::vector<std::string> names = arrow::Schema(fields).field_names();
  if (type->id() == arrow::Type::STRUCT) names = FitNames(std::move(names), {});
  bool changed = false;
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::shared_ptr<arrow::DataType> inner = WithFieldNames(fields[i]->type());
    changed |= inner != fields[i]->type() || names[i] != fields[i]->name();
    fields[i] = fields[i]->WithName(names[i])->WithType(inner);
  }
  if (!changed) return type;
  return type->id() == arrow::Type::STRUCT ? arrow::struct_(fields) : arrow::list(fields[0]);
}

}  // namespace headrace::formats
