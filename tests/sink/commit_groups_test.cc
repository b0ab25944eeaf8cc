#include "sink/commit_groups.h"

#include <absl/time/clock.h>
#include <gtest/gtest.h>

#include "base/clock.h"
#include "headrace/testing.h"
#include "sink/committer.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

using Mode = MergeOptions::Mode;

class CommitGroupsTest : public testing::Test {
 protected:
  // `group` stands for any option in which two loads differ.
  void Add(const std::string& label, const std::string& group = "", uint64_t client = 0,
           Mode mode = Mode::kSync) {
    groups.Add({.spec = {.label = label, .metadata = {{"timezone", group}}},
                .options = {.mode = mode},
                .client = client},
               /*alone=*/false, now);
  }

  // The labels of each transaction in turn, such as "ab c".
  std::string Drain() {
    std::string text;
    for (; !groups.empty(); groups.Pop()) {
      if (!text.empty()) text += ' ';
      for (const sink::SmallLoad& load : groups.Front().loads) {
        text += load.spec.label;
        groups.Forget(load);
      }
    }
    return text;
  }

  sink::CommitGroups groups;
  absl::Time now;
};

TEST_F(CommitGroupsTest, OnlyLoadsWithTheSameOptionsShareAGroup) {
  Add("a", "UTC");
  Add("b", "CET");
  Add("c", "UTC");
  Add("d", "UTC", 0, Mode::kOff);
  EXPECT_EQ(groups.open_count(), 2);
  EXPECT_EQ(Drain(), "ac b d");
  EXPECT_EQ(groups.open_count(), 0);
  EXPECT_FALSE(groups.HasLabel("a"));
}

TEST_F(CommitGroupsTest, OnlyOneOpenGroupIsWorthWaitingFor) {
  const absl::Time soon = now + absl::Milliseconds(5);
  EXPECT_TRUE(groups.MayGrowUntil(soon));
  Add("a");
  EXPECT_TRUE(groups.MayGrowUntil(soon));
  EXPECT_FALSE(groups.MayGrowUntil(soon + MergeOptions().interval));
  Add("b", "CET");
  EXPECT_FALSE(groups.MayGrowUntil(soon));
  EXPECT_EQ(Drain(), "a b");
  Add("c", "", 0, Mode::kOff);
  EXPECT_FALSE(groups.MayGrowUntil(soon));
}

TEST_F(CommitGroupsTest, EachOptionOfTheSinkSetsALoadApart) {
  const LoadSpec specs[] = {{.label = "a"},
                            {.format = "other", .label = "b"},
                            {.schema = "other", .label = "c"},
                            {.label = "d", .create_if_missing = false},
                            {.label = "e", .on_new_column = OnNewColumn::kAdd},
                            {.label = "f", .replace = true},
                            {.label = "g", .fingerprint = "its own"}};
  for (const LoadSpec& spec : specs) groups.Add({.spec = spec}, /*alone=*/false, now);
  groups.Add({.spec = {.label = "h"}, .options = {.interval = absl::Hours(1)}}, /*alone=*/false, now);
  EXPECT_EQ(Drain(), "ag b c d e f h");
}

TEST_F(CommitGroupsTest, AFullGroupCloses) {
  for (size_t i = 0; i <= sink::CommitGroups::kMaxLoads; ++i) Add(std::to_string(i));
  EXPECT_TRUE(Drain().ends_with("40944095 4096"));
  for (const char* label : {"a", "b", "c"})
    groups.Add({.spec = {.label = label}, .charge = sink::CommitGroups::kMaxBytes / 2}, /*alone=*/false, now);
  EXPECT_EQ(Drain(), "ab c");
}

TEST_F(CommitGroupsTest, ALoadThatMeetsAClosedGroupLandsInTheNext) {
  Add("a");
  EXPECT_EQ(groups.Front().loads.size(), 1);
  Add("b");
  Add("c");
  now += absl::Seconds(2);
  Add("d");
  EXPECT_EQ(Drain(), "a bc d");
}

TEST_F(CommitGroupsTest, NothingOvertakesItsOwnClientOrAnAnsweredLoad) {
  Add("a", "UTC", 1);
  Add("b", "CET", 1);
  Add("c", "UTC", 2);
  Add("d", "UTC", 1);
  Add("e", "JST", 3, Mode::kAsync);
  Add("f", "UTC", 4);
  EXPECT_EQ(Drain(), "ac b d e f");
}

TEST_F(CommitGroupsTest, ALabelIsNeverTwiceInAGroup) {
  for (const char* label : {"a", "b", "a", "c"}) Add(label);
  EXPECT_EQ(Drain(), "ab ac");
}

TEST_F(CommitGroupsTest, OnlyTheLoadsFromBeforeAFreezeFail) {
  Watchdog watchdog(absl::Seconds(1));
  const auto load = [&](const std::string& label) {
    return sink::SmallLoad{.spec = {.table = "t", .label = label},
                           .chunk = Chunk::FromString(1, label),
                           .received = watchdog.Mark()};
  };
  std::vector<sink::SmallLoad> loads = {load("a"), load("b"), load("c")};
  AdvanceClocksForTesting(absl::Seconds(2));
  loads.push_back(load("d"));
  MemorySink sink;
  for (sink::Committer committer(sink, sink.capabilities(), {}, loads); !committer.done();)
    committer.Step(nullptr, nullptr);
  for (size_t i = 0; i < 3; ++i) EXPECT_ERROR(loads[i].result, "having been frozen for");
  EXPECT_OK(loads[3].result);
  ASSERT_EQ(sink.Chunks("t").size(), 1);
  EXPECT_EQ(sink.Chunks("t")[0].ranges[0], "d");
}

}  // namespace
}  // namespace headrace::test
