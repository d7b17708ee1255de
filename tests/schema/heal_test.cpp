#include "backstop/core/text.hpp"
#include "helpers.hpp"

namespace backstop::schema {
namespace {

TEST(Healing, RemovesWrappingAndRespellsSyntax) {
  const std::string value = R"({"b": 1.50, "a": ["```", "}"]})";
  for (const auto& [output, expected] : std::vector<std::pair<std::string, std::string>>{
           {"```json\n" + value + "\n```", value},
           {"```JSON\r\n" + value + "\r\n```\r\n", value},
           {"```json " + value + "```", value},
           {"```json\n" + value, value},
           {"Here it is:\n\n" + value + "\n\nAnything else?", value},
           {"As [1] and [the docs] say, {name} is:\n" + value + "\n[1] A source", value},
           {"```python\nx = []\n```\nResult: ```json\n" + value + "\n```", value},
           {"See [this](https://example.com/a).\n```\n" + value + "\n```", value},
           {(value + "\nAgain:\n").append(value), value},
           {"<think>Maybe {\"b\": 2, or [</think>" + value, value},
           {"<thinking>\n{}\n</thinking>\n```json\n" + value + "\n```", value},
           {"It could be {\"b\": 2}.\n</think>\n\n" + value, value},
           {"<answer>" + value + "</answer>", value},
           {"<|begin_of_box|>" + value + "<|end_of_box|>", value},
           {"<|channel|>final <|constrain|>json<|message|>" + value + "<|return|>", value},
           {"\xEF\xBB\xBF" + value, value},
           {"结果如下。\n```json\n" + value + "\n```", value},
           {"```\n42\n```", "42"},
           {"```json\n\"a [1]\"\n```", "\"a [1]\""},
           {"The list:\n[7, 8]", "[7, 8]"},
           {"Nothing found.\n```json\n[]\n```", "[]"},
           {R"({"a":[1,2,],"b":",]" , })", R"({"a":[1,2],"b":",]"  })"},
           {"{\"a\":\"x\n\ty\x01\"}", R"({"a":"x\n\ty\u0001"})"},
           {R"("{\"a\": 1.0}")", R"({"a": 1.0})"},
       }) {
    const Verdict verdict = check(output, nullptr, nullptr);
    EXPECT_TRUE(verdict.status == Verdict::Status::valid && verdict.healed) << output;
    EXPECT_EQ(verdict.replacement, expected) << output;
  }
}

TEST(Healing, NeverCompletesConvertsOrChooses) {
  for (const std::string_view output :
       {"",
        "Sorry, I cannot.",
        "I found 3",
        "To do:\n- [ ] Rotate the key",
        "To do:\n[ ]\nRotate the key",
        "Sources:\n[1]",
        "It takes a string[] here.",
        "The handler `catch (e) {}` hides errors.",
        R"(Send {"a":1} to it.)",
        "Run this:\n```js\n[1, 2]\n```",
        "let a =\n[1, 2]\n;",
        "I can\u2019t read the file. A result has this form:\n```json\n{\"a\":1}\n```",
        "No puedo leer el archivo. Un resultado tiene esta forma:\n```json\n{\"a\":1}\n```",
        "我无法读取文件。格式如下：\n```json\n{\"a\":1}\n```",
        "For example:\n{\"a\":1}",
        "{\"a\":1}\nor\n{\"a\":2}",
        "Sure:\n[\n{\"a\":1}\n",
        "See [1] for more.",
        "I cannot. See [1, 2] for more.",
        R"({"a":{"b":1},"c":)",
        R"([{"a":1},{"a":2})",
        R"(```json
{"a":{"b":1})",
        R"("a":{"b":1})",
        R"({"a":1}, "b":2})",
        R"({"a":1},)",
        R"("the list is [1, 2] and)",
        R"({"a":1} {"a":2})",
        R"(Either {"a":1} or {"a":2}.)",
        "```\n{\"a\":1}\n```\n```\n{\"a\":2}\n```",
        R"({"a":1} No, wait: {"a":)",
        R"({"a":1} or rather {'a':2})",
        R"(<think>{"a":1})",
        R"(Hm. <think>{"a":1})",
        "{'a':1}",
        "{a:1}",
        R"({"a":NaN})",
        R"({"a":True})",
        R"({"a":01})",
        "[,]",
        "[1,,]",
        R"({"a":1 "b":2})",
        "```\n4",
        "```json\n\"cut [1, 2]",
        "{\"a\":\"\xFF\"}"}) {
    const Verdict verdict = check(output, nullptr, nullptr);
    EXPECT_EQ(verdict.status, Verdict::Status::invalid_json)
        << output << " gave " << verdict.replacement.value_or("");
    EXPECT_EQ(verdict.violations.size(), 1);
  }
}

TEST(Healing, NoPrefixOfAValueIsHealed) {
  const std::string value =
      R"({"a":[{"b":[1]},{"c":"x} [2] \" {\"d\":3}"}],"e":{"f":{}},"g":"</think>\n[4]"})";
  for (const std::string_view before : {"", "```json\n", "Sure:\n", "<think>{}</think>"}) {
    for (std::size_t length = 0; length < value.size(); ++length) {
      const std::string output = std::string(before) + value.substr(0, length);
      EXPECT_EQ(check(output, nullptr, nullptr).status, Verdict::Status::invalid_json) << output;
    }
  }
}

TEST(Healing, LeavesJsonAlone) {
  for (const std::string_view output :
       {" {\"a\": 1.0}\n", "3", R"("```json")", R"("12")", R"({"a":"[1]"})"}) {
    const Verdict verdict = check(output, nullptr, nullptr);
    EXPECT_TRUE(verdict.status == Verdict::Status::valid && !verdict.healed && !verdict.replacement)
        << output;
  }
}

TEST(Healing, UnquotesOnlyWhereTheSchemaAllowsNoString) {
  const auto schema =
      compiled(R"({"type":"object","properties":{"text":{"type":"string"},"n":{"type":"number"},
      "rows":{"anyOf":[{"type":"array","items":{"type":"object"}},{"type":"null"}]}}})");
  EXPECT_EQ(outcome(R"({"text":"[1]","rows":"[\"{\\\"a\\\":1.0}\"]"})", schema.get()),
            R"({"text":"[1]","rows":[{"a":1.0}]})");
  EXPECT_EQ(outcome(R"("{\"n\":1}")", schema.get()), R"({"n":1})");
  EXPECT_EQ(outcome(R"({"n":"1"})", schema.get()), R"({"n":1})");
  for (const std::string text : {"007", "1,000", " 1", "", "true", "12345678901234567890"}) {
    EXPECT_TRUE(contains(outcome(R"({"n":")" + text + "\"}", schema.get()), "expected number")) << text;
  }
  const auto flags = compiled(R"({"items":{"anyOf":[{"type":"boolean"},{"enum":[1,2]}]}})");
  EXPECT_EQ(outcome("[" + repeated(R"("true",)", 500) + R"("2"])", flags.get()),
            "[" + repeated("true,", 500) + "2]");
  EXPECT_EQ(outcome(R"(["True","False"])", flags.get()), "[true,false]");
  EXPECT_TRUE(contains(outcome(R"({"rows":"null"})", schema.get()), "expected array or null"));
  EXPECT_EQ(outcome(R"("[1]")", compiled(R"({"type":"string"})").get()), R"("[1]")");
}

TEST(Healing, RestoresLatexCommands) {
  for (const std::string text :
       {R"($\frac{h}{12}$)", R"(\beta + \nu)", R"(5 \text{kg})", R"(so $E = h\nu$.)", R"(\rho)",
        R"(\alpha \to \theta)", R"(2 \times 3)", R"(\( \underline{x} \))"}) {
    std::string doubled = text;
    replace_all(doubled, "\\", "\\\\");
    EXPECT_EQ(outcome("[\"" + text + "\"]", nullptr), "[\"" + doubled + "\"]");
  }
  EXPECT_EQ(outcome(R"(["One:\n\frac12\nTwo"])", nullptr), R"(["One:\n\\frac12\nTwo"])");
}

TEST(Healing, LeavesHonestTabsAndLineBreaks) {
  EXPECT_EQ(check(R"(["C:\Users\tom"])", nullptr, nullptr).status, Verdict::Status::invalid_json);
  for (const std::string_view output :
       {R"(["a\tb\r\nc\nu\text\top"])", R"(["$5\to\t$6"])", R"(["cd $A\ne=$B"])",
        R"(["$\\frac12$\ne.g. this"])", R"(["page\fNext \"x\" \u00e9"])"}) {
    EXPECT_EQ(outcome(output, nullptr), output);
  }
}

TEST(Healing, TheResultIsValidated) {
  const Verdict verdict = check("```\n{\"a\":1,}\n```", compiled(R"({"required":["b"]})").get(), nullptr);
  EXPECT_EQ(verdict.status, Verdict::Status::violation);
  EXPECT_EQ(verdict.replacement, R"({"a":1})");
}

}  // namespace
}  // namespace backstop::schema
