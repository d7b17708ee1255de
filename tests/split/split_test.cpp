#include <fmt/format.h>
#include <gmock/gmock.h>

#include <deque>

#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/dialect.hpp"
#include "backstop/split/batch.hpp"
#include "backstop/split/merge.hpp"

namespace backstop::split {
namespace {

using config::ItemForm;
using config::MergeRule;
using testing::HasSubstr;

const config::Split tags{.tag = "item"};
const config::Split rows{.items = ItemForm::json, .items_path = {"rows"}};
const config::Split bare_array{.items = ItemForm::json};
const config::Split numbered{.items = ItemForm::lines, .line_pattern = R"(^\d+\. .*\w$)"};
constexpr std::string_view any_array = R"({"type":"array"})";
constexpr std::string_view two_results = R"({"type":"array","minItems":2,"maxItems":2})";

// The body of a part, or why there is none.
std::string part_of(const std::string& body, const config::Split& settings, Range items,
                    dialect::Id id = dialect::Id::openai_chat) {
  json::Document document;
  const auto view = *dialect::caller_dialect(id).view_request(*document.parse(body));
  const auto batch = Batch::find(view, settings);
  return batch ? batch->write_part(items) : batch.error().message;
}

std::string said(std::string_view role, std::string_view text) {
  return fmt::format(R"({{"role":"{}","content":{}}})", role, json::quote(text));
}

std::string chat(const std::vector<std::string>& messages, std::string_view schema = any_array) {
  return fmt::format(
      R"({{"model":"m","messages":[{}],"response_format":{{"type":"json_schema","json_schema":{{"schema":{}}}}}}})",
      fmt::join(messages, ","), schema);
}

// What is left of a prompt with its second item alone, or why it is not split.
std::string second_of(std::string_view prompt, const config::Split& settings,
                      std::string_view schema = any_array) {
  const std::string part = part_of(chat({said("user", prompt)}, schema), settings, {1, 1});
  json::Document document;
  return document.parse(part) ? std::string(document.root()["messages"].at(0)["content"].str()) : part;
}

TEST(Tags, LeaveEveryOtherByte) {
  EXPECT_EQ(
      second_of("3 labs:\r\n<items><item a='>'>x</item>\r\n<item\nb=\"2\"/>, <item>z</item ></items>", tags),
      "3 labs:\r\n<items>\r\n<item\nb=\"2\"/>, </items>");
  EXPECT_EQ(second_of("Rate <item>a</item> and <item>b</item>.", tags), "Rate  and <item>b</item>.");
}

TEST(Tags, MayBeNamedInTheInstructions) {
  for (const std::string words :
       {"Rate each <item> below.", "See `<item>`", "Each is in <item>...</item> tags."}) {
    EXPECT_EQ(second_of(fmt::format("{0}\n<item>a</item>\n<item>b</item>\n{0}", words), tags),
              fmt::format("{0}\n\n<item>b</item>\n{0}", words));
  }
}

TEST(Tags, InASentenceAreAnExampleOnlyIfTheSchemaAgrees) {
  const std::string prompt = "Say, <item>x</item> is bad.\n<item>a</item>\n<item>b</item>";
  EXPECT_THAT(second_of(prompt, tags), HasSubstr("an item or an example"));
  EXPECT_EQ(second_of(prompt, tags, two_results), "Say, <item>x</item> is bad.\n\n<item>b</item>");
}

TEST(Tags, MustPairUp) {
  for (const char* prompt :
       {"<item>a<item>b</item></item><item>c</item>", "<item>a\n<item>b</item>\n<item>c</item>",
        "<item>a</item><item>b</item></item>", "<item>a</item><item>b</item><item",
        "<item>a</item>\nand <item> b\n<item>c</item>", "Rate <item> a <item>b</item> <item>c</item>"}) {
    EXPECT_THAT(second_of(prompt, tags), HasSubstr("unbalanced")) << prompt;
  }
}

TEST(Arrays, StayValidJson) {
  EXPECT_EQ(
      second_of("As {\"id\": ...} [sic]:\n```\n{\"rows\": [\n \"]\",\n 2.50 ,\n {}\n], \"n\": 3}\n```", rows),
      "As {\"id\": ...} [sic]:\n```\n{\"rows\": [\n 2.50\n], \"n\": 3}\n```");
  EXPECT_EQ(second_of("See [1]. [[1,2],[3,4]]", bare_array), "See [1]. [[3,4]]");
}

TEST(Arrays, AreNeverGuessed) {
  EXPECT_THAT(second_of(R"({"rows":[1,2]} {"rows":[3,4]})", rows), HasSubstr("two arrays"));
  EXPECT_THAT(second_of("Like [1,2]: [{'a': None, 'b': [3,4]}]", bare_array), HasSubstr("not valid JSON"));
  EXPECT_THAT(second_of(R"({"data":{"rows":[1,2]}})", rows), HasSubstr("no items"));
}

TEST(Lines, TakeTheirIndentedDetailsAlong) {
  EXPECT_EQ(second_of("Labs\r\n1. a\r\n   high\r\n2. b\r\n   low\r\nUrine\r\n3. c", numbered),
            "Labs\r\n2. b\r\n   low\r\nUrine\r\n");
}

TEST(Lines, OfTwoListsAreNotMixedUp) {
  EXPECT_THAT(second_of("1. Be brief\n2. Be right\nLabs\n1. a\n2. b", numbered),
              HasSubstr("two numbered lists"));
}

TEST(Turns, ThatWereAnsweredHoldExamples) {
  const std::string example = said("user", "<item>x</item><item>y</item>") + "," + said("assistant", "[1,2]");
  EXPECT_EQ(
      part_of(chat({example, said("user", "<item>a</item>"), said("user", "<item>b</item>")}), tags, {1, 1}),
      chat({example, said("user", "<item>b</item>")}));
}

TEST(Turns, AndSystemTextsHoldItemsOnlyIfTheSchemaAgrees) {
  const std::vector turns{said("user", "<item>a</item>"), said("assistant", "Go on."),
                          said("user", "<item>b</item>")};
  const std::vector system{said("system", "<item>a</item><item>b</item>"), said("user", "Go.")};
  for (const auto& messages : {turns, system}) {
    EXPECT_THAT(part_of(chat(messages), tags, {1, 1}), HasSubstr("may be examples"));
    EXPECT_THAT(part_of(chat(messages, two_results), tags, {1, 1}),
                testing::AllOf(HasSubstr("<item>b"), testing::Not(HasSubstr("<item>a"))));
  }
}

const std::string four_items = said("user", "<item/><item/><item/><item/>");

TEST(Bounds, FollowThePartOnlyIfTheyCountItems) {
  const auto bounded = [](int least, int most) {
    return fmt::format(R"({{"type":"array","minItems":{},"maxItems":{}}})", least, most);
  };
  const auto fitted = [&](int least, int most) {
    return part_of(chat({four_items}, bounded(least, most)), tags, {0, 1});
  };
  EXPECT_THAT(fitted(4, 4), HasSubstr(bounded(1, 1)));
  EXPECT_THAT(fitted(12, 12), HasSubstr(bounded(3, 3)));
  EXPECT_THAT(fitted(1, 100), HasSubstr(bounded(0, 100)));
  EXPECT_THAT(fitted(3, 3), HasSubstr("3 results, but 4 items"));
}

TEST(Bounds, AreFoundThroughReferences) {
  const std::string request = chat({four_items}, R"({"$ref":"#/$defs/a~1b","$defs":{
      "a/b":{"allOf":[{"$ref":"#"},{"properties":{"r":{"anyOf":[{"$ref":"#/$defs/r"},{"type":"null"}]}}}]},
      "r":{"type":"array","minItems":4,"items":{"maxItems":4}}}})");
  EXPECT_THAT(part_of(request, {.tag = "item", .into = {"r"}}, {0, 2}),
              HasSubstr(R"("minItems":2,"items":{"maxItems":4})"));
  EXPECT_THAT(part_of(request, {.tag = "item", .into = {"s"}}, {0, 2}), HasSubstr("no array at $.s"));
}

TEST(Bounds, StayStringsInGeminisTypedSchema) {
  const std::string request = R"({"contents":[{"parts":[{"text":"<item/><item/>"}]}],"generationConfig":{
      "responseMimeType":"application/json","responseSchema":{"type":"ARRAY","min_items":"2","maxItems":"2"}}})";
  EXPECT_THAT(part_of(request, tags, {0, 1}, dialect::Id::gemini),
              HasSubstr(R"("min_items":"1","maxItems":"1")"));
}

TEST(RequiredFields, NeedARuleAtAnyDepth) {
  const std::string request = chat({four_items}, R"({"required":["r","meta"],"properties":{
      "r":{"type":"array"},"meta":{"required":["n","by"]}}})");
  const config::Split settings{.tag = "item", .into = {"r"}, .merge = {{{"meta", "n"}, MergeRule::sum}}};
  EXPECT_THAT(part_of(request, settings, {0, 1}), HasSubstr("requires $.meta.by"));
}

std::string merged(const std::vector<std::string_view>& texts,
                   Disagreement disagreement = Disagreement::leave_out) {
  const config::Split settings{.into = {"d", "r"},
                               .merge = {{{"d", "sum"}, MergeRule::sum},
                                         {{"join"}, MergeRule::join},
                                         {{"first"}, MergeRule::first},
                                         {{"concat"}, MergeRule::concat}}};
  std::deque<json::Document> documents;
  std::vector<json::Value> answers;
  answers.reserve(texts.size());
  for (const std::string_view text : texts) answers.push_back(*documents.emplace_back().parse(text));
  const auto answer = merge(answers, settings, disagreement);
  return answer ? *answer : answer.error().message;
}

TEST(Merging, FollowsEachRule) {
  EXPECT_EQ(merged({R"({"join":"a","d":{"r":[1.50],"sum":0.1},"first":null,"concat":[1]})",
                    R"({"join":"b","d":{"r":[2],"sum":0.2},"first":7,"concat":[2]})"}),
            R"({"join":"a\nb","d":{"r":[1.50,2],"sum":0.3},"first":7,"concat":[1,2]})");
  EXPECT_EQ(merged({R"({"d":{"sum":9007199254740993}})", R"({"d":{"sum":2}})"}),
            R"({"d":{"sum":9007199254740995}})");
  EXPECT_THAT(merged({R"({"d":{"sum":"1"}})"}), HasSubstr("do not suit"));
  EXPECT_EQ(merged({}), R"({"d":{"r":[]}})");
}

TEST(Merging, KeepsAFieldWithoutARuleOnlyIfAllAgree) {
  const std::vector<std::string_view> answers{R"({"unit":"mg","n":1})", R"({"unit":"mg","n":2})"};
  EXPECT_EQ(merged(answers), R"({"unit":"mg"})");
  EXPECT_THAT(merged(answers, Disagreement::fail), HasSubstr("no `merge` rule"));
}

}  // namespace
}  // namespace backstop::split
