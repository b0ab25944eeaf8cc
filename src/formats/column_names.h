// Fitting the names that files give their columns to a table's.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

namespace headrace::formats {

// Gives the same result for names that differ only in case, spaces, hyphens and underscores.
std::string LooseName(std::string_view name);

// Names an empty one columnN, and a repeated one NAME_2 and so on. Then gives each the spelling that it has
// in `known`, if one there is the same but for case or, failing that, loosely.
std::vector<std::string> FitNames(std::vector<std::string> names, const std::vector<std::string>& known);

// The same type, but each field of each struct in it has a name of its own, as FitNames gives them.
std::shared_ptr<arrow::DataType> WithFieldNames(const std::shared_ptr<arrow::DataType>& type);

}  // namespace headrace::formats
