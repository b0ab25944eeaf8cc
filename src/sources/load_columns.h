// The columns of a load of files: those of all its files and of their folders' names, each with a type that
// holds all its values.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "formats/decoder.h"
#include "formats/sniff/read_options.h"
#include "formats/sniff/text_types.h"
#include "io/files.h"
#include "io/listing.h"
#include "sources/file_reader.h"

namespace headrace::sources {

// Call Note for some files or for all, then Choose once, and then Map for each file. A file that the choice
// does not fit gives a WrongGuessError.
class LoadColumns {
 public:
  LoadColumns(formats::ReadOptions options, std::span<const io::SourceFile> files);

  // Adds the file's columns. Returns a mapping in which to survey it.
  absl::StatusOr<formats::Mapping> Note(const FileReader& reader);

  // `rows` is what the survey found, and `complete` tells that it was of all rows and files.
  absl::Status Choose(formats::TypeGuess rows, bool complete, bool can_read_again,
                      std::vector<std::string>& notices);
  const std::shared_ptr<arrow::Schema>& schema() const { return chosen_.schema; }

  absl::StatusOr<formats::Mapping> Map(const FileReader& reader) const;
  // The columns that ReadOptions::skips has kept out.
  const std::vector<std::string>& skipped() const { return skipped_; }
  // The columns that expressions use, and that are text only because no row has a value to guess by.
  const std::vector<std::string>& valueless() const { return valueless_; }

  // Whether a column of this name would be added, with a type that is guessed.
  bool IsNew(const std::string& name) const;

 private:
  struct FolderColumn {
    std::string name;
    std::set<std::string> values;
  };

  // The columns that a file gets from its path.
  std::vector<io::FolderValue> ValuesOfPath(const std::string& path) const;
  void NoteFolders(const std::string& path);
  // The file's columns under the names that they have in the load. Those that it does not load are null.
  absl::StatusOr<arrow::FieldVector> NamedColumns(const FileReader& reader,
                                                  std::vector<std::string>* skipped = nullptr) const;
  // Whether the load takes a column of this name. Fails if it may neither take nor ignore it.
  absl::StatusOr<bool> Takes(const std::string& file, const std::string& name) const;
  absl::Status CheckCanJoin(const FileReader& reader, const arrow::FieldVector& columns) const;
  // The type for a column that has been noted, and for this column of a file too.
  absl::StatusOr<std::shared_ptr<arrow::DataType>> TypeWith(const FileReader& reader,
                                                            const arrow::Field& column) const;
  formats::Mapping MappingOf(arrow::FieldVector columns) const;
  absl::Status FindValueless(const formats::TypeGuess& rows, bool can_read_again);
  absl::Status AddFolderColumns();
  // The load's columns, with the values in the names of the file's folders as their defaults. `own` is from
  // NamedColumns.
  absl::StatusOr<arrow::FieldVector> WithFolderValues(const FileReader& reader, arrow::FieldVector own) const;
  // What becomes of a column of the load that a row, or the whole file, lacks.
  formats::IfAbsent IfAbsentOf(const FileReader& reader, const arrow::Field& column) const;
  // Has the file's rows keep the columns that other files of the load have and it lacks. `all` is from
  // WithFolderValues.
  absl::Status KeepWhatFileLacks(const FileReader& reader, const std::vector<bool>& is_in_file,
                                 arrow::FieldVector& all) const;
  absl::Status Differs(const std::string& how) const;

  formats::ReadOptions options_;
  std::shared_ptr<arrow::Schema> known_;  // The columns whose types the table or the options give.

  // Of the first file.
  std::string first_name_;
  formats::Format format_ = formats::Format::kCsv;
  std::string delimiter_;
  size_t unnamed_width_ = 0;  // If it has no names for its columns.

  arrow::FieldVector noted_;  // As they first appeared.
  std::map<std::string, size_t> noted_by_name_;
  std::vector<FolderColumn> folder_columns_;
  std::vector<std::string> skipped_;
  std::vector<std::string> valueless_;
  bool has_many_files_ = false;
  size_t fewest_columns_ = SIZE_MAX;  // That a noted file has, with those of its folders.

  formats::Mapping chosen_;
  bool complete_ = false;
};

}  // namespace headrace::sources
