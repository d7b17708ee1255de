#include "backstop/state/schema_cache.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <thread>
#include <vector>

namespace backstop::state {
namespace {

using schema::Syntax;
using schema::Use;

std::string bounded_schema(int most) {
  return R"({"type":"integer","maximum":)" + std::to_string(most) + "}";
}

TEST(SchemaCache, CompilesEachTextSyntaxAndUseOnce) {
  SchemaCache cache;
  const auto first = cache.get(bounded_schema(1), Syntax::json_schema, Use::tool);
  first->cleaned({});
  EXPECT_EQ(cache.get(bounded_schema(1), Syntax::json_schema, Use::tool), first);
  EXPECT_NE(cache.get(bounded_schema(2), Syntax::json_schema, Use::tool), first);
  EXPECT_NE(cache.get(bounded_schema(1), Syntax::gemini_typed, Use::tool), first);
  EXPECT_NE(cache.get(bounded_schema(1), Syntax::json_schema, Use::response), first);
}

TEST(SchemaCache, StaysInBoundsAndKeepsWhatIsInUse) {
  constexpr std::size_t max_bytes = 100'000;
  SchemaCache cache(max_bytes);
  const auto busy = cache.get("{}", Syntax::json_schema, Use::tool);
  std::vector<std::weak_ptr<const schema::Schema>> seen;
  for (int i = 0; i < 500; ++i) {
    seen.emplace_back(cache.get(bounded_schema(i), Syntax::json_schema, Use::tool));
    ASSERT_EQ(cache.get("{}", Syntax::json_schema, Use::tool), busy);
  }
  std::size_t held = 0;
  for (const auto& each : seen) held += each.expired() ? 0 : each.lock()->bytes();
  EXPECT_GT(held, max_bytes / 2);
  EXPECT_LE(held, max_bytes);
}

TEST(SchemaCache, WhatRequestsHoldIsPaidForByItOrByThem) {
  constexpr std::size_t max_bytes = 100'000;
  SchemaCache cache(max_bytes);
  std::vector<SchemaCache::Schemas> requests;
  std::size_t held = 0;
  std::size_t charged = 0;
  for (int i = 0; i < 200; ++i) {
    const std::string text = bounded_schema(i);
    const std::vector<std::string_view> texts{text, ""};
    const auto& schemas = requests.emplace_back(cache.get_all(texts, Syntax::json_schema, Use::tool));
    ASSERT_EQ(schemas.all[1], nullptr);
    held += schemas.all[0]->bytes();
    charged += schemas.uncached_bytes();
  }
  EXPECT_GT(held, 2 * max_bytes);
  EXPECT_LE(held - charged, max_bytes);
  EXPECT_GT(held - charged, max_bytes / 2);
}

TEST(SchemaCache, CompilesWhatItCannotHold) {
  EXPECT_EQ(SchemaCache(1).get(bounded_schema(1), Syntax::json_schema, Use::tool)->root()["maximum"].raw(),
            "1");
}

TEST(SchemaCache, ThreadsShareItWhileItEvicts) {
  SchemaCache cache(60'000);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      json::Document ten;
      ASSERT_TRUE(ten.parse("10"));
      for (int i = 0; i < 300; ++i) {
        const auto schema = cache.get(bounded_schema(i % 20), Syntax::json_schema, Use::response);
        EXPECT_EQ(schema->validate(ten.root()).empty(), i % 20 >= 10);
        EXPECT_TRUE(schema->cleaned({.profile = schema::Profile::openai_strict}).strict);
      }
    });
  }
}

}  // namespace
}  // namespace backstop::state
