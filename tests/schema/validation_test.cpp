#include <gmock/gmock.h>

#include "backstop/core/json_writer.hpp"
#include "helpers.hpp"

namespace backstop::schema {
namespace {

using ::testing::HasSubstr;

struct Verdicts {
  std::string schema;
  std::vector<std::string> valid;
  std::vector<std::string> invalid;
};

void expect_verdicts(const std::vector<Verdicts>& table, Syntax syntax = Syntax::json_schema) {
  for (const Verdicts& row : table) {
    const auto schema = Schema::compile(row.schema, syntax, Use::response);
    EXPECT_TRUE(schema->unchecked().empty()) << row.schema;
    for (const std::string& value : row.valid) EXPECT_TRUE(is_valid(*schema, value)) << row.schema << value;
    for (const std::string& value : row.invalid)
      EXPECT_FALSE(is_valid(*schema, value)) << row.schema << value;
  }
}

// A schema with one keyword, and strings that need no escaping here.
Verdicts strings(const std::string& keyword, const std::string& argument, std::vector<std::string> valid,
                 std::vector<std::string> invalid) {
  for (std::string& text : valid) text = json::quote(text);
  for (std::string& text : invalid) text = json::quote(text);
  return {"{\"" + keyword + "\":" + json::quote(argument) + "}", std::move(valid), std::move(invalid)};
}

TEST(Validation, NumbersAreExact) {
  expect_verdicts({
      {R"({"type":"integer"})",
       {"1.0", "1e2", "-0", "123456789012345678901234567890", "1e400"},
       {"1.5", "1e-1", "1.0000000000000000000001"}},
      {R"({"multipleOf":0.01})", {"19.99", "0", "1e308", "-0.07"}, {"19.991", "1e-3"}},
      {R"({"multipleOf":2})", {"4.0", "1e999999999999999999999"}, {"4.5", "9007199254740993"}},
      {R"({"maximum":9007199254740992})", {"9007199254740992.0", "-1e400"}, {"9007199254740993", "1e400"}},
      {R"({"exclusiveMinimum":-0.5})", {"-0.49999999999999999999", "0"}, {"-5e-1", "-0.51"}},
      {R"({"enum":[1,{"a":[2],"b":0}]})",
       {"1.00", R"({"b":-0,"a":[2e0]})"},
       {"true", R"("1")", R"({"a":[2]})"}},
      {R"({"uniqueItems":true})",
       {R"([1,"1",[1],true])", "[9007199254740992,9007199254740993]"},
       {"[1,1.0]"}},
  });
}

TEST(Validation, StringsMayHoldNul) {
  expect_verdicts({
      {R"({"maxLength":2})", {R"("\u0000\ud83d\ude00")"}, {R"("a\u0000b")"}},
      {R"({"required":["a\u0000b"]})", {R"({"a\u0000b":1})"}, {R"({"a":1})"}},
      {R"({"const":"a"})", {R"("\u0061")"}, {R"("a\u0000")"}},
      {R"({"pattern":"^a$"})", {}, {R"("a\u0000b")"}},
      {R"({"format":"ipv4"})", {}, {R"("1.2.3.4\u0000")"}},
  });
}

TEST(Validation, EachDraftIsReadAsItself) {
  const std::string v4 = R"({"$schema":"http://json-schema.org/draft-04/schema#",)";
  const std::string v7 = R"({"$schema":"http://json-schema.org/draft-07/schema#",)";
  const std::string v2019 = R"({"$schema":"https://json-schema.org/draft/2019-09/schema",)";
  const std::string sibling =
      R"("$ref":"#/definitions/n","maximum":1,"definitions":{"n":{"type":"number"}}})";
  expect_verdicts({
      {v4 + R"("minimum":1,"exclusiveMinimum":true})", {"2"}, {"1"}},
      {v4 + R"("type":"integer"})", {"1"}, {"1.0"}},
      {v4 + R"("items":{"$ref":"n.json"},"definitions":{"n":{"id":"n.json","type":"null"}}})",
       {"[null]"},
       {"[1]"}},
      {v7 + sibling, {"5"}, {"null"}},
      {"{" + sibling, {"1"}, {"5"}},
      {v2019 + R"("items":[{"type":"null"}],"unevaluatedItems":false})", {"[null]"}, {"[null,1]"}},
      {v2019 + R"("$recursiveAnchor":true,"type":"array","items":{"$recursiveRef":"#"}})",
       {"[[]]"},
       {"[[1]]"}},
      {R"({"items":[{"type":"null"}],"additionalItems":false})", {"[null]"}, {"[1]", "[null,null]"}},
      {R"({"dependencies":{"a":["b"]}})", {R"({"b":1})"}, {R"({"a":1})"}},
      {R"({"properties":{"a":{"required":true}}})", {R"({"a":1})"}, {"{}"}},
      {R"({"type":"string","enum":["a"],"nullable":true})", {"null", R"("a")"}, {R"("b")"}},
      {R"({"contains":{"const":1},"minContains":2,"maxContains":2})", {"[1,0,1]"}, {"[1]", "[1,1,1]"}},
      {R"({"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":false})",
       {R"({"a":1})"},
       {R"({"b":1})"}},
      {R"({"type":"string","enum":null,"minLength":null})", {R"("")"}, {"1"}},
  });
}

TEST(Validation, GeminiTypedSchemasAreRead) {
  expect_verdicts(
      {
          {R"({"type":"ARRAY","min_items":"1","maxItems":"2","items":{"type":"STRING","nullable":true}})",
           {"[null]"},
           {"[]", "[1]", "[null,null,null]"}},
          {R"({"type":"INTEGER","format":"enum","enum":["1","2"]})", {"2"}, {R"("2")", "3"}},
          {R"({"type":"STRING","enum":["1"]})", {R"("1")"}, {"1"}},
          {R"({"any_of":[{"type":"NULL"},{"type":"BOOLEAN"}],"type":"TYPE_UNSPECIFIED"})", {"true"}, {"1"}},
          {R"({"type":"OBJECT","properties":{"min_items":{"ref":"#/defs/a_b"}},"defs":{"a_b":{"type":"NUMBER"}}})",
           {R"({"min_items":1})"},
           {R"({"min_items":"1"})"}},
      },
      Syntax::gemini_typed);
}

TEST(Validation, PatternsAreReadAsJavaScriptReadsThem) {
  expect_verdicts({
      strings("pattern", "^abc$", {"abc"}, {"abc\n"}),
      strings("pattern", R"(^\p{L}\p{Uppercase_Letter}\p{Script=Greek}$)", {"éÉπ"}, {"1Éπ", "ééπ"}),
      strings("pattern", R"(^\d\w$)", {"1a"}, {"١a", "1é"}),
      strings("pattern", R"(^\s[\s]\S[\S]$)", {"\u00a0\ufeffé😀"}, {"  \u2003a", "  a\u3000"}),
      strings("pattern", "^.$", {"😀", "\v"}, {"\r", "\u2028"}),
      strings("pattern", "^[^]$", {"\n"}, {""}),
      strings("pattern", R"(^[\w-.]+[a-\d]$)", {"a-.-"}, {"a,1"}),
      strings("pattern", R"(^\u00e9\u{1F600}\ud83d\ude00\/$)", {"é😀😀/"}, {"e"}),
      strings("pattern", R"(^(?!\.)(?<x>a)\k<x>[[]$)", {"aa["}, {"ab["}),
      strings("pattern", R"(^\x{e9}\U0001F600\Z)", {"é😀"}, {"é😀\n"}),
      strings("pattern", R"(^(\S+\s+){2,500}$)", {"two words "}, {"one "}),
      strings("pattern", "(?i)^(?P<n>[[:alpha:]])$", {"Q"}, {"1"}),
  });
}

TEST(Validation, FormatsAreAssertedButTimesMayBeLocal) {
  expect_verdicts({
      strings("format", "date", {"2024-02-29"}, {"2023-02-29", "2024-1-01", "2024-02-29T00:00:00Z", "soon"}),
      strings("format", "time", {"10:30", "10:30:59.123456789", "23:59:60Z", "10:30:00+0100"},
              {"24:00", "10", "10:30:00."}),
      strings("format", "date-time",
              {"2024-01-01T10:00:00Z", "2024-01-01 10:00", "2024-01-01t10:00:00.5-05:30"},
              {"2024-13-01T10:00:00Z", "2024-01-01", "2024-01-01T", "2024-01-01T10:00:00 UTC", ""}),
      strings("format", "uuid", {"123E4567-e89b-02d3-0456-426614174000"},
              {"123e4567-e89b-12d3-a456-42661417400g", "123e4567e89b12d3a456426614174000"}),
      strings("format", "email", {"a.b+c@example.com", "é@exämple.de"},
              {"a", "a@", "@b.c", "a b@c.de", "a..b@c.de", "A B <a@example.com>"}),
      strings("format", "uri", {"https://example.com/a%20b?é", "mailto:a@b.c", "file:///x"},
              {"example.com", "/a", "https://", "http://a/b c", "Note: see the docs", ""}),
      strings("format", "ipv4", {"192.0.2.1"}, {"192.0.2", "192.0.2.256", "192.0.2.01"}),
      strings("format", "ipv6", {"::1", "::ffff:192.0.2.1"}, {"1::2::3", "192.0.2.1", "fe80::1%eth0"}),
      strings("format", "colour", {"anything"}, {}),
  });
}

TEST(Validation, EachFaultHasOneMessageWithPathExpectedAndFound) {
  const auto schema =
      compiled(R"({"type":"object","required":["id","tags"],"additionalProperties":false,"properties":{
      "id":{"type":"integer"}, "size":{"type":"string","enum":["s","m"],"minLength":1}, "a b":{"maximum":5},
      "tags":{"type":"array","uniqueItems":true,"items":{"maxLength":2}}}})");
  EXPECT_EQ(outcome(R"({"tags":["a","b","long",0,1,2,3,4,5,6,"large","a"],"size":3,"x":1,"a b":5.5})",
                    schema.get()),
            R"($["a b"]: expected a value of at most 5, found 5.5
$.id: expected this required property (integer), found it missing
$.size: expected string, found 3
$.tags: expected unique items, found that items 0 and 11 are equal
$.tags[2]: expected at most 2 characters, found 4
$.tags[10]: expected at most 2 characters, found 5
$.x: expected no such property, found one; remove it)");
  EXPECT_EQ(outcome(R"({"id":1,"tags":[],"size":"xl"})", schema.get()),
            R"($.size: expected one of "s", "m", found the string "xl")");
}

TEST(Validation, AUnionReportsItsClosestBranch) {
  const auto schema =
      compiled(R"({"oneOf":[{"type":"null"},{"$ref":"#/$defs/cat"},{"$ref":"#/$defs/dog"}],"$defs":{
      "cat":{"type":"object","properties":{"kind":{"const":"cat"},"lives":{"type":"integer"}},"required":["kind"]},
      "dog":{"type":"object","properties":{"kind":{"const":"dog"},"age":{"type":"integer"}},"required":["kind"]}}})");
  EXPECT_EQ(outcome(R"({"kind":"dog","lives":1,"age":"old"})", schema.get()),
            R"($.age: expected integer, found the string "old")");
  EXPECT_EQ(outcome(R"({"kind":"cow"})", schema.get()),
            R"($.kind: expected one of "cat", "dog", found the string "cow")");
  EXPECT_EQ(outcome("7", schema.get()), "$: expected object or null, found 7");
  EXPECT_THAT(outcome("7", compiled(R"({"oneOf":[{"minimum":1},{"type":"integer"}]})").get()),
              HasSubstr("matches 2 of them"));
}

TEST(Validation, TheLoggedPathHoldsNoneOfTheModelsText) {
  const auto schema =
      compiled(R"({"properties":{"rows":{"items":{"additionalProperties":{"type":"null"}}}}})");
  const auto violations = schema->validate(parsed(R"({"rows":[{},{"secret":1}]})").root());
  ASSERT_EQ(violations.size(), 1);
  EXPECT_EQ(violations[0].path, "$.rows[1].secret");
  EXPECT_EQ(violations[0].schema_path, "$.rows[*].*");
}

TEST(Validation, ARepeatedKeyIsAFaultWhereverItStands) {
  EXPECT_EQ(outcome(R"({"a":[{"b":1,"\u0062":2}]})", compiled("{}").get()),
            "$.a[0].b: expected this property once, found it twice");
}

TEST(Validation, WhatCannotBeEnforcedIsNamedWithAWayOut) {
  for (const auto& [text, keyword, reason] : std::vector<std::array<std::string, 3>>{
           {R"({"properties":{"a":{"$ref":"https://example.com/a.json"}}})", "$ref",
            "#/properties/a/$ref (https://example.com/a.json) names another document"},
           {R"({"$ref":"#/$defs/gone"})", "$ref", "add the definition"},
           {R"({"$ref":"#"})", "$ref", "remove the cycle"},
           {R"({"anyOf":[{"pattern":"("}]})", "pattern", "#/anyOf/0/pattern holds a regular expression"},
           {R"({"type":"str"})", "type", "write string, number"},
           {R"({"minimum":"5"})", "minimum", "write a number"},
           {"[1]", "schema", "is not a schema"},
           {"{", "schema", "cannot be read"},
       }) {
    const auto schema = compiled(text);
    ASSERT_EQ(schema->unchecked().size(), 1) << text;
    EXPECT_EQ(schema->unchecked()[0].keyword, keyword);
    EXPECT_THAT(schema->unchecked()[0].reason, HasSubstr(reason));
  }
}

TEST(Validation, AnUncheckedKeywordNeverRefusesAValueAndTheRestIsEnforced) {
  const auto schema =
      compiled(R"({"required":["a"],"not":{"$ref":"x.json"},"oneOf":[{"$ref":"x.json"},{"$ref":"y.json"}],
      "if":{"$ref":"x.json"},"then":false,"patternProperties":{"(":{}},"additionalProperties":false})",
               Use::tool);
  EXPECT_TRUE(is_valid(*schema, R"({"a":1})"));
  EXPECT_FALSE(is_valid(*schema, "{}"));
}

}  // namespace
}  // namespace backstop::schema
