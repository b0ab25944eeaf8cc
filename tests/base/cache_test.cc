#include "base/cache.h"

#include <string>

#include <gtest/gtest.h>

namespace headrace::test {
namespace {

TEST(Cache, DropsWhatHasNotBeenUsedToStayWithinItsCapacity) {
  Cache<int, std::string> cache(30);
  for (const int key : {1, 2, 3}) cache.Put(key, std::to_string(key), 10);
  EXPECT_EQ(cache.Find(1), "1");
  cache.Put(4, "4", 15);
  EXPECT_EQ(cache.used(), 25);
  EXPECT_EQ(cache.Find(1), "1");
  EXPECT_EQ(cache.Find(2), std::nullopt);
  EXPECT_EQ(cache.Find(3), std::nullopt);
  EXPECT_EQ(cache.Find(4), "4");
}

TEST(Cache, AnEntryThatIsTooHeavyStillReplacesTheOldOne) {
  Cache<int, std::string> cache(30);
  cache.Put(1, "old", 10);
  cache.Put(2, "other", 10);
  cache.Put(1, "new", 31);
  EXPECT_EQ(cache.Find(1), std::nullopt);
  EXPECT_EQ(cache.used(), 10);
}

TEST(Cache, ErasesByKey) {
  Cache<int, int> cache(100);
  for (int key = 0; key < 10; ++key) cache.Put(key, key, 1);
  cache.EraseKeysIf([](int key) { return key % 2 == 0; });
  cache.Erase(1);
  EXPECT_EQ(cache.used(), 4);
  EXPECT_EQ(cache.Find(4), std::nullopt);
  EXPECT_EQ(cache.Find(5), 5);
}

}  // namespace
}  // namespace headrace::test
