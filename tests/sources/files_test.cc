#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <thread>

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>

#include "formats/read_files.h"
#include "io/compress.h"
#include "io/listing.h"
#include "pipeline/block_pump.h"
#include "sources/file_source.h"
#include "support/expect.h"

namespace headrace::formats {
namespace {

using test::Compress;

std::string AsParquet(const Content& content) {
  const auto out = *arrow::io::BufferOutputStream::Create();
  const auto table = *arrow::Table::FromRecordBatches(content.schema, content.batches);
  EXPECT_TRUE(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), out, /*chunk_size=*/700).ok());
  return (*out->Finish())->ToString();
}

std::string AsIpc(const Content& content, bool file) {
  const auto out = *arrow::io::BufferOutputStream::Create();
  const auto writer = *(file ? arrow::ipc::MakeFileWriter(out, content.schema)
                             : arrow::ipc::MakeStreamWriter(out, content.schema));
  for (const auto& batch : content.batches) EXPECT_TRUE(writer->WriteRecordBatch(*batch).ok());
  EXPECT_TRUE(writer->Close().ok());
  return (*out->Finish())->ToString();
}

std::string NumberedCsv() {
  std::string text = "n,s\n";
  for (int i = 0; i < 2000; ++i) text += std::to_string(i * 7919 % 2000) + ",s" + std::to_string(i) + "\n";
  return text;
}

class Sources : public FilesTest {
 protected:
  std::string FingerprintOf(const std::vector<std::string>& paths) const {
    return *io::SampledFingerprint(*io::ListFiles(paths));
  }

  const std::string csv_ = NumberedCsv();
  const Content content_ = *ReadCsv(csv_, {.block_bytes = 2000});
};

TEST_F(Sources, EveryFormatIsToldByContentAndKeepsItsOrder) {
  const Rows rows = content_.rows();
  for (const std::string& plain :
       {csv_, AsParquet(content_), AsIpc(content_, true), AsIpc(content_, false)}) {
    for (const std::string& bytes :
         {plain, Compress(arrow::Compression::GZIP, plain), Compress(arrow::Compression::ZSTD, plain),
          Compress(arrow::Compression::LZ4_FRAME, plain), Compress(arrow::Compression::BZ2, plain)}) {
      ASSERT_OK_AND_ASSIGN(const Content read, ReadFiles({Write("data", bytes)}, {.block_bytes = 1000}, 4));
      EXPECT_EQ(read.rows(), rows);
    }
  }
}

TEST_F(Sources, AFileThatIsCutShortIsRefused) {
  for (const std::string& bytes :
       {AsParquet(content_), AsIpc(content_, true), AsIpc(content_, false),
        Compress(arrow::Compression::GZIP, csv_), Compress(arrow::Compression::ZSTD, csv_),
        Compress(arrow::Compression::LZ4_FRAME, csv_), Compress(arrow::Compression::BZ2, csv_)}) {
    for (const size_t size : {size_t{12}, bytes.size() / 2, bytes.size() - 8, bytes.size() - 1}) {
      EXPECT_ERROR(ReadFiles({Write("cut", bytes.substr(0, size))}), "/cut")
          << size << " of " << bytes.size();
    }
  }
}

TEST_F(Sources, JoinedStreamsAreReadToTheEnd) {
  const std::string stream = AsIpc(content_, false);
  ASSERT_OK_AND_ASSIGN(Content read, ReadFiles({Write("two", stream + stream)}));
  EXPECT_EQ(read.rows().size(), 4000);
  for (const auto type : {arrow::Compression::GZIP, arrow::Compression::ZSTD, arrow::Compression::LZ4_FRAME,
                          arrow::Compression::BZ2}) {
    ASSERT_OK_AND_ASSIGN(read, ReadCsv(Compress(type, "a\n1\n") + Compress(type, "2\n")));
    EXPECT_EQ(read.rows(), (Rows{{"1"}, {"2"}}));
  }
}

TEST_F(Sources, ArrowInTheOtherByteOrderIsTurnedRound) {
  const Content swapped = *ReadCsv("n\n72057594037927936\n");
  const auto other =
      std::endian::native == std::endian::little ? arrow::Endianness::Big : arrow::Endianness::Little;
  const auto schema = swapped.schema->WithEndianness(other);
  const Content content{schema, {arrow::RecordBatch::Make(schema, 1, swapped.batches[0]->columns())}};
  for (const bool file : {false, true}) {
    ASSERT_OK_AND_ASSIGN(const Content read, ReadFiles({Write("other", AsIpc(content, file))}));
    EXPECT_EQ(read.rows(), (Rows{{"1"}}));
  }
}

TEST_F(Sources, TypedRowsThatWouldLoseSomethingAreBadRows) {
  ReadOptions options{
      .max_bad_rows = 2000,
      .table = arrow::schema({arrow::field("s", arrow::utf8()), arrow::field("N", arrow::uint8())})};
  Rows kept = content_.rows();
  std::erase_if(kept, [](const auto& row) { return std::stoi(row[0]) > 255; });
  for (const std::string& bytes : {AsParquet(content_), AsIpc(content_, false)}) {
    options.max_bad_rows = 2000 - 256;
    ASSERT_OK_AND_ASSIGN(const Content read, ReadFiles({Write("data", bytes)}, options));
    EXPECT_EQ(read.rows(), kept);
    ASSERT_EQ(read.rejected.size(), options.max_bad_rows);
    EXPECT_EQ(read.rejected[0].text, R"({"N":1919,"s":"s1"})");
    EXPECT_TRUE(std::ranges::all_of(read.rejected, [](const BadRow& row) {
      return row.value == std::to_string((row.line - 1) * 7919 % 2000);
    }));
    options.max_bad_rows = 0;
    EXPECT_ERROR(ReadFiles({Write("data", bytes)}, options),
                 "data row 2, column \"N\": \"1919\" cannot be stored exactly");
  }
}

TEST_F(Sources, AFolderIsItsFilesWithColumnsMatchedByName) {
  Write("d/c.csv", "B;a\nz;3.5");
  Write("d/b.csv", "a,b\n1,x");
  Write("d/a.csv", "a,b\n");
  Write("d/bb.csv", "");
  Write("d/_SUCCESS", "done");
  Write("d/.b.csv.crc", "junk");
  ASSERT_OK_AND_ASSIGN(const Content read, ReadFiles({folder_ / "d"}));
  EXPECT_EQ(read.columns(), "a double, b string");
  EXPECT_EQ(read.rows(), (Rows{{"1", "x"}, {"3.5", "z"}}));
}

TEST_F(Sources, FilesThatDoNotAgreeAreRefusedByName) {
  const std::string first = Write("first", "n,s\n1,x\n");
  const std::string parquet = Write("parquet", AsParquet(content_));
  EXPECT_ERROR(ReadFiles({first, Write("other", "x,y\n1,2\n")}), "other has no column in common with");
  EXPECT_ERROR(ReadFiles({Write("two", "1,2\n"), Write("three", "1,2,3\n")}), "no names to be matched by");
  EXPECT_ERROR(ReadFiles({first, parquet}), "first is CSV but");
  EXPECT_ERROR(ReadFiles({first, folder_ / "missing"}), "missing: No such file");
}

TEST_F(Sources, OtherFormatsAreRefusedByName) {
  EXPECT_ERROR(ReadCsv("PK\3\4"), "cannot be unpacked");
  EXPECT_ERROR(ReadCsv("\xff\xfez"), "half a UTF-16 character");
  EXPECT_ERROR(ReadCsv("\n"), "is empty");
  EXPECT_ERROR(ReadFiles({Write("text.parquet", csv_)}), "Parquet magic bytes not found");
  EXPECT_OK(ReadCsv("PAR1,PAR2\n1,2\n"));
  EXPECT_OK(ReadCsv("BZh9,other\n1,2\n"));
}

TEST_F(Sources, AFileThatChangesWhileItIsReadIsRefused) {
  const std::vector<io::SourceFile> files = *io::ListFiles({Write("log", csv_)});
  const FileOptions options;
  sources::FileSource source(files, {}, options);
  ASSERT_OK_AND_ASSIGN(const auto blocks, source.Open(nullptr));
  std::ofstream(files[0].path, std::ios::app) << "5,half a ro";
  EXPECT_ERROR(
      pipeline::PumpBlocks(*blocks, {.work = [](const pipeline::BlockTask&) { return absl::OkStatus(); }}),
      "log changed during the load");
}

TEST_F(Sources, AStopEndsTheWaitForAPipe) {
  const std::string pipe = folder_ / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  std::stop_source stop;
  std::ofstream writer;
  const std::jthread stopper([&] {
    writer.open(pipe);  // Returns once the source has opened it.
    stop.request_stop();
  });
  const FileOptions options{.stop = stop.get_token()};
  EXPECT_ERROR(sources::FileSource(*io::ListFiles({pipe}), {}, options).Open(nullptr), "stopped");
}

TEST_F(Sources, ASampledFingerprintFollowsContentAndOrderButNotNames) {
  const std::string a = Write("a", csv_);
  const std::string b = Write("b", "n,s\n1,x\n");
  EXPECT_EQ(FingerprintOf({a, b}), FingerprintOf({Write("copy", csv_), b}));
  EXPECT_NE(FingerprintOf({a, b}), FingerprintOf({b, a}));
  std::string large(16 << 20, 'x');
  const std::string before = FingerprintOf({Write("large", large)});
  for (const size_t offset : {size_t{0}, (size_t{8} << 20) + 100, large.size() - 1}) {
    large[offset] = 'y';
    EXPECT_NE(FingerprintOf({Write("large", large)}), before) << offset;
    large[offset] = 'x';
  }
}

}  // namespace
}  // namespace headrace::formats
