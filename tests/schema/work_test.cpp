#include "backstop/schema/work_limit.hpp"
#include "helpers.hpp"
#include "hostile_schemas.hpp"

namespace backstop::schema {
namespace {

std::string list_of_union(std::string_view branch) {
  return R"({"type":"array","items":{"oneOf":[)" + numbered(branch, 600) + "]}}";
}

TEST(LongUnions, ConstantsAreLookedUp) {
  const auto schema = compiled(list_of_union(R"({{"const":"c{0}","title":"Code {0}"}})"));
  const std::string output = "[" + numbered(R"("c{0}")", 600) + "]";
  EXPECT_TRUE(run_within(event_loop_limit, [&] { EXPECT_EQ(outcome(output, schema.get()), output); }));
  EXPECT_FALSE(is_valid(*schema, R"(["c600"])"));
  EXPECT_FALSE(is_valid(*compiled(list_of_union(R"({{"enum":[{0},{1}]}})")), "[7.0]")) << "it matches two";
}

TEST(LongUnions, TaggedObjectsAreLookedUpAndRestored) {
  const auto schema = compiled(list_of_union(
      R"({{"properties":{{"kind":{{"const":"k{0}"}},"n":{{"type":"integer"}}}},"required":["kind"]}})"));
  const Cleaned& sent = schema->cleaned({.profile = Profile::openai_strict});
  const std::string output = R"({"value":[)" + numbered(R"({{"kind":"k{0}","n":null}})", 600) + "]}";
  EXPECT_TRUE(run_within(event_loop_limit, [&] {
    EXPECT_EQ(outcome(output, schema.get(), &sent), "[" + numbered(R"({{"kind":"k{0}"}})", 600) + "]");
  }));
  EXPECT_EQ(outcome(R"([{"kind":"k9","n":[]}])", schema.get()).substr(0, 24), "$[0].n: expected integer");
}

TEST(WorkLimit, LongWorkIsInterruptedAndThenSucceedsWithoutALimit) {
  const auto schema = compiled(list_of_union(R"({{"minimum":{0},"exclusiveMaximum":{1}}})"));
  const std::string output = "[" + repeated("599,", 999) + "0]";
  std::string result;
  const auto task = [&] { result = outcome(output, schema.get()); };
  EXPECT_FALSE(run_within(event_loop_limit, task));
  const std::atomic<bool> cancelled = true;
  EXPECT_FALSE(run_within({.cancelled = &cancelled}, task));
  EXPECT_TRUE(run_within({}, task));
  EXPECT_EQ(result, output);
}

TEST(WorkLimit, InterruptsCompilingCleaningAndPatterns) {
  const std::string text = list_of_union(R"({{"const":{0}}})");
  const WorkLimit little{.units = 50'000};
  EXPECT_FALSE(run_within(little, [&] { compiled(text); }));
  const auto schema = compiled(text);
  EXPECT_FALSE(run_within(little, [&] { schema->cleaned({}); }));
  EXPECT_FALSE(schema->cleaned({}).text.empty());
  EXPECT_TRUE(run_within({.units = 0}, [&] { schema->cleaned({}); }));
  const auto pattern = compiled(R"({"pattern":"^(a+)+$"})");
  EXPECT_FALSE(run_within(little, [&] { outcome('"' + repeated("a", 50) + "!\"", pattern.get()); }));
}

}  // namespace
}  // namespace backstop::schema
