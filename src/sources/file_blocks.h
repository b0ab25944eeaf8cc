// One pass over the files of a load, as one run of blocks with one schema.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/sniff/read_options.h"
#include "formats/sniff/type_guess.h"
#include "io/file_series.h"
#include "pipeline/source.h"
#include "pipeline/transform.h"
#include "sources/file_reader.h"
#include "sources/load_columns.h"

namespace headrace::sources {

// After Open, its blocks can be surveyed, and `columns` notes each file. After ChooseTypes, they can be
// decoded.
class FileBlocks final : public pipeline::BlockReader {
 public:
  FileBlocks(std::shared_ptr<io::FileSeries> files, formats::ReadOptions options, LoadColumns columns)
      : files_(std::move(files)), options_(std::move(options)), columns_(std::move(columns)) {}

  // Opens the first file that is not empty. Returns false if there is none.
  absl::StatusOr<bool> Open();

  // Chooses the columns, types and spellings from `all_rows`, or if that is null, from the first rows. If
  // those leave a doubt, the error is a WrongGuessError. Call it before Next.
  absl::Status ChooseTypes(const formats::TypeGuess* all_rows, bool can_read_again,
                           std::vector<std::string>& notices);

  // Call it after ChooseTypes, or after an Open that found nothing. `table` is the real one, and may be null.
  absl::Status UseTransform(const pipeline::TransformPlan& plan, const std::shared_ptr<arrow::Schema>& table,
                            OnNewColumn on_new_column);

  const LoadColumns& columns() const { return columns_; }
  const std::string& description() const override { return description_; }
  // If all the files are empty, that of the table.
  const std::shared_ptr<arrow::Schema>& schema() const override { return schema_; }
  absl::StatusOr<std::unique_ptr<formats::Block>> Next() override;
  void Stop() override { files_->Stop(); }

 private:
  // Opens the next file that is not empty, and gives it its mapping. Null after the last.
  absl::StatusOr<std::unique_ptr<FileReader>> OpenNext(io::FileSeries& files);
  absl::Status GiveMapping(FileReader& reader);
  // Adds the first rows to `rows`, and returns whether those were all.
  absl::StatusOr<bool> Sample(formats::TypeGuess& rows);
  absl::Status CheckIsNoEnvelope(const formats::TypeGuess& first_rows) const;

  const std::shared_ptr<io::FileSeries> files_;
  const formats::ReadOptions options_;
  LoadColumns columns_;
  bool is_chosen_ = false;
  std::shared_ptr<arrow::Schema> schema_ = options_.table;
  std::shared_ptr<const pipeline::Transform> transform_;
  std::string description_ = "empty";
  std::unique_ptr<FileReader> open_;  // Null after the last file.
};

}  // namespace headrace::sources
