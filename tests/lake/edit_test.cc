// Apply, with edits that are built by hand.

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "lake/edit/apply.h"
#include "lake/keys/open_lake.h"
#include "lake/lake_fixture.h"

namespace headrace::test {
namespace {

class LakeEdits : public LakeTest {
 protected:
  void SetUp() override {
    LakeTest::SetUp();
    ASSERT_OK(Load(Numbered(0, 3), {.table = "t"}));
    ASSERT_OK(Load(Numbered(10, 3), {.table = "u"}));
  }

  lake::Table Find(const std::string& name) { return lake::GetTable(*Connect(), {"main", name}).value(); }

  lake::TableEdit ReplaceWithCopy(const lake::Table& table, const lake::Table& source,
                                  lake::Staging& staging) {
    const auto of_file = [&](const char* column) {
      return Sql(absl::StrCat("SELECT ", column, " FROM ducklake_data_file WHERE table_id = ", source.id));
    };
    const lake::DataFile copy = {
        .name = staging.CopyFile(staging.store().Absolute(source.folder + of_file("path")), "").value(),
        .rows = 3,
        .bytes = std::stoll(of_file("file_size_bytes")),
        .footer_bytes = std::stoll(of_file("footer_size"))};
    lake::TableEdit edit(table);
    edit.deletes_all_rows = true;
    edit.added_runs = {lake::AddedRun::Of({&copy, 1})};
    edit.labels = {{.label = "both", .rows = 3}};
    return edit;
  }

  // Swaps the rows of the two tables. `also` may add to the edit.
  absl::StatusOr<lake::AppliedEdit> Swap(const std::function<void(lake::LakeEdit&)>& also) {
    const auto store = lake::OpenLake::Open(location, {}).value();
    lake::Staging staging(*store);
    const std::vector<lake::TableEdit> tables = {ReplaceWithCopy(Find("t"), Find("u"), staging),
                                                 ReplaceWithCopy(Find("u"), Find("t"), staging)};
    const auto plan = [&](lake::Connection&, const lake::NewSnapshot&) {
      lake::LakeEdit edit{.tables = tables};
      also(edit);
      return edit;
    };
    return lake::Apply(*store, plan, {.staging = &staging});
  }
};

TEST_F(LakeEdits, OneEditChangesTwoTablesInOneSnapshot) {
  const int64_t before = lake->ListSnapshots(1).value().front().id;
  ASSERT_OK_AND_ASSIGN(const lake::AppliedEdit applied, Swap([](lake::LakeEdit&) {}));
  EXPECT_EQ(applied.snapshot, before + 1);
  EXPECT_EQ(Ids("t"), Counting(10, 3));
  EXPECT_EQ(Ids("u"), Counting(0, 3));
  for (const char* table : {"t", "u"}) {
    EXPECT_EQ(lake->Count(table, {.snapshot = before}).value(), 3);
    EXPECT_EQ(sink->Lookup(table, "both").value().receipt.snapshot, applied.snapshot);
  }
}

TEST_F(LakeEdits, TheReadBeforeOneNoticesANewerFormat) {
  const auto store = lake::OpenLake::Open(location, {}).value();
  const auto nothing = [](lake::Connection&) { return absl::OkStatus(); };
  ASSERT_OK(store->catalog.Write(nothing));
  ASSERT_OK(store->catalog.ReadBeforeWrite(nothing));
  Sql("UPDATE headrace_metadata SET value = '999' WHERE key = 'version'");
  AdvanceClocksForTesting(absl::Seconds(2));
  EXPECT_ERROR(store->catalog.ReadBeforeWrite(nothing), "format version \"999\"");
}

TEST_F(LakeEdits, AFailureInTheSecondTableLeavesTheFirstAsItWas) {
  const auto drop_missing_column = [](lake::LakeEdit& edit) {
    edit.tables[1].change = TableChange{.drop_columns = {"missing"}};
  };
  EXPECT_ERROR(Swap(drop_missing_column), "missing");
  for (const char* table : {"t", "u"}) {
    EXPECT_EQ(sink->Lookup(table, "both").value().phase, LoadState::Phase::kAbsent);
  }
  EXPECT_EQ(Ids("t"), Counting(0, 3));
  EXPECT_EQ(Files().size(), 2);
}

}  // namespace
}  // namespace headrace::test
