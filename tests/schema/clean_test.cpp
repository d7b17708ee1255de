#include <gmock/gmock.h>

#include <map>

#include "helpers.hpp"
#include "hostile_schemas.hpp"
#include "provider_rules.hpp"

namespace backstop::schema {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// A schema, and its form for one provider, which must obey that provider.
struct Sent {
  Sent(std::string_view text, CleanOptions options, Use use = Use::response,
       Syntax syntax = Syntax::json_schema)
      : schema(Schema::compile(text, syntax, use)),
        cleaned(schema->cleaned(options)),
        form(parsed(cleaned.text)) {
    if (!cleaned.unchanged) {
      EXPECT_EQ(broken_provider_rule(cleaned, options.profile, use), "");
    }
  }
  json::Value property(std::string_view name) const { return form.root()["properties"][name]; }
  std::string reply(std::string_view output) const { return outcome(output, schema.get(), &cleaned); }

  std::shared_ptr<const Schema> schema;
  const Cleaned& cleaned;
  json::Document form;
};

TEST(Cleaning, OptionalPropertiesBecomeNullableAndComeBackAbsent) {
  const Sent sent(
      R"({"properties":{"z":{"type":"number"},"a":{"type":"string"},"m":{"type":["string","null"]}},"required":["z"]})",
      {Profile::openai_strict});
  EXPECT_EQ(
      sent.cleaned.text,
      R"({"type":"object","properties":{"z":{"type":"number"},"a":{"anyOf":[{"type":"string"},{"type":"null"}]},)"
      R"("m":{"anyOf":[{"type":"string"},{"type":"null"},{"type":"object","description":)"
      R"("Write this to leave the property out. That differs from null, which is a value.",)"
      R"("properties":{"__absent__":{"type":"boolean","enum":[true]}},"required":["__absent__"],)"
      R"("additionalProperties":false}]}},"required":["z","a","m"],"additionalProperties":false})");
  EXPECT_EQ(sent.reply(R"({"m":{"__absent__":true},"a":null,"z":1})"), R"({"z":1})");
  EXPECT_TRUE(sent.cleaned.strict);
  EXPECT_EQ(sent.reply(R"({"m":null,"a":null,"z":1.50e0})"), R"({"m":null,"z":1.50e0})");
  EXPECT_EQ(sent.reply(R"({ "z": 1, "a": "\u00e9", "m": "" })"), R"({ "z": 1, "a": "\u00e9", "m": "" })");
  EXPECT_FALSE(check(R"({"m":null,"a":null,"z":1})", sent.schema.get(), &sent.cleaned).healed);
  EXPECT_EQ(outcome(R"({"a":null,"z":"unchecked"})", nullptr, &sent.cleaned), R"({"z":"unchecked"})");
}

TEST(Cleaning, MapsFreeValuesAndRootsAreReshapedAndRestored) {
  const Sent sent(
      R"({"type":"array","items":{"type":"object","additionalProperties":{"properties":{"x":{}},"required":["x"]}}})",
      {Profile::openai_strict});
  EXPECT_EQ(
      sent.reply(
          R"({"value":[[{"key":"b","value":{"x":"{\"n\": 1.0}"}},{"key":"a","value":{"x":"plain"}}]]})"),
      R"([{"b":{"x":{"n": 1.0}},"a":{"x":"plain"}}])");
  EXPECT_EQ(sent.reply(R"([{"a":{"x":"12"}}])"), R"([{"a":{"x":"12"}}])")
      << "from a provider that ignored the form";
  EXPECT_THAT(sent.reply(R"({"value":[[{"key":"a","value":{"x":"1"}},{"key":"a","value":{"x":"2"}}]]})"),
              HasSubstr("found it twice"));
  EXPECT_THAT(sent.reply(R"({"value":[[{"key":"a","value":{"x":"{\"n\":"}}]]})"),
              HasSubstr("expected JSON text"));
}

TEST(Cleaning, AScalarOfNoStatedTypeKeepsItsOwn) {
  const Sent sent(R"({"properties":{"x":{"type":"array"}},"required":["x"]})", {Profile::openai_strict});
  EXPECT_EQ(sent.reply(R"({"x":["12",12,"true",null,"[1]"]})"), R"({"x":["12",12,"true",null,[1]]})");
}

TEST(Cleaning, BranchesThatLookAlikeAreToldApartByTheirOwnSchemas) {
  const Sent sent(R"({"anyOf":[{"properties":{"n":{"maximum":1},"a":{"type":"string"}},"required":["n"]},
      {"properties":{"n":{"minimum":2},"a":{"type":["string","null"]}},"required":["n","a"]}]})",
                  {Profile::openai_strict});
  EXPECT_EQ(sent.reply(R"({"value":{"n":1,"a":null}})"), R"({"n":1})");
  EXPECT_EQ(sent.reply(R"({"value":{"n":2,"a":null}})"), R"({"n":2,"a":null})");
}

TEST(Cleaning, ADroppedConstraintIsToldAndEnforced) {
  const Sent sent(
      R"({"properties":{"n":{"description":"Stars.","type":"integer","minimum":1,"maximum":5},"c":{"enum":[1,2]}},"required":["n"]})",
      {Profile::anthropic});
  EXPECT_EQ(
      sent.property("n").raw(),
      R"({"type":"integer","description":"Stars. Expected: a value of at least 1. Expected: a value of at most 5."})");
  EXPECT_THAT(sent.cleaned.changes, ::testing::Contains("$.n: maximum moved to the description"));
  EXPECT_EQ(sent.reply(R"({"n":9})"), "$.n: expected a value of at most 5, found 9");
  EXPECT_EQ(Sent(R"({"enum":[1,2]})", {Profile::gemini_openapi}).cleaned.text,
            R"({"type":"integer","description":"Expected: one of 1, 2."})");
}

TEST(Cleaning, KeywordsAsNamesAndDataStayAsTheyAre) {
  const std::vector<std::string> names{"title",    "type",    "$ref",  "const", "properties",
                                       "required", "default", "$defs", ""};
  std::string text = R"({"type":"object","properties":{)";
  for (const std::string& name : names) text += '"' + name + R"(":{"enum":["$ref"]},)";
  text += R"("last":{"properties":{"a":{"type":"null"}},"default":{"$ref":"#/x","const":1}}}})";
  for (const Profile profile : provider_profiles) {
    const Sent sent(text, {profile});
    auto property = sent.form.root()["properties"].begin();
    for (const std::string& name : names) EXPECT_EQ((*property++).key(), name);
    EXPECT_THAT(sent.property("last").raw(), ::testing::ContainsRegex("ref.{3,5}#/x.{3,5}const"));
    EXPECT_TRUE(sent.schema->unchecked().empty());
  }
}

TEST(Cleaning, PropertiesOfConditionalBranchesStayExpressible) {
  const Sent sent(R"({"type":"object","properties":{"kind":{"type":"string"}},"required":["kind"],
      "oneOf":[{"properties":{"r":{"type":"number"}},"required":["r"]},{"properties":{"w":{"type":"number"}},"required":["w"]}],
      "if":{"required":["w"]},"then":{"properties":{"h":{"type":"number"}}}})",
                  {Profile::openai_strict});
  EXPECT_EQ(sent.reply(R"({"kind":"box","r":null,"w":1,"h":2})"), R"({"kind":"box","w":1,"h":2})");
  EXPECT_TRUE(sent.property("r") && sent.property("w") && sent.property("h"));
  EXPECT_THAT(sent.form.root()["description"].str(), HasSubstr("exactly one of"));
}

TEST(Cleaning, PropertiesThatABranchAddsFurtherDownStayExpressible) {
  const std::string text = R"({"type":"object","required":["config","list"],"properties":{
      "config":{"properties":{"base":{"type":"string"}}},"free":{"type":"object"},
      "list":{"items":{"properties":{"n":{"type":"string"}}},"contains":{"properties":{"role":{"const":"admin"}}}}},
      "if":{"required":["free"]},"then":{"properties":{"config":{"properties":{"x":{"type":"integer"}},"required":["x"]},
      "free":{"properties":{"y":{"type":"integer"}}},"list":{"items":{"properties":{"z":{"type":"integer"}}}}}}})";
  for (const Profile profile : provider_profiles) {
    const Sent sent(text, {profile});
    const json::Value config = sent.property("config")["properties"];
    const json::Value item = sent.property("list")["items"]["properties"];
    EXPECT_TRUE(config["base"] && config["x"] && item["n"] && item["role"] && item["z"]) << sent.cleaned.text;
    EXPECT_FALSE(sent.property("free")["additionalProperties"].is_false());
  }
}

TEST(Cleaning, ANullStandsForAbsenceWhereOnlyThatIsValid) {
  const auto with = [](const std::string& rule) {
    return Sent(
        R"({"properties":{"a":{"type":["string","null"]},"b":{"type":["string","null"]}},)" + rule + "}",
        {Profile::openai_strict});
  };
  for (const char* rule : {R"("oneOf":[{"required":["a"]},{"required":["b"]}])", R"("maxProperties":1)",
                           R"("not":{"required":["a","b"]})", R"("dependentRequired":{"b":["c"]})"}) {
    EXPECT_EQ(with(rule).reply(R"({"a":"x","b":null})"), R"({"a":"x"})") << rule;
  }
  EXPECT_EQ(with(R"("oneOf":[{"required":["b"],"maxProperties":1}])").reply(R"({"a":null,"b":null})"),
            R"({"b":null})");
  EXPECT_EQ(with(R"("maxProperties":2)").reply(R"({"a":"x", "b":null})"), R"({"a":"x", "b":null})");
}

TEST(Cleaning, WhatZodWritesForNeverIsNotOffered) {
  for (const Profile profile : provider_profiles) {
    const Sent sent(
        R"({"properties":{"a":{"anyOf":[{"not":{}},{"type":"string"}]},"b":{"not":{}}},"required":["a"]})",
        {profile});
    EXPECT_EQ(sent.form.root()["properties"].raw(), R"({"a":{"type":"string"}})");
    EXPECT_THAT(sent.reply(R"({"a":"x","b":1})"), StartsWith("$.b: expected no such property"));
  }
}

TEST(Cleaning, ARecordOverAnEnumHasNoFurtherProperties) {
  const Sent sent(
      R"({"type":"object","propertyNames":{"enum":["x"]},"additionalProperties":{"type":"integer"},"required":["x"]})",
      {Profile::openai_strict});
  EXPECT_EQ(sent.form.root()["properties"].raw(), R"({"x":{"type":"integer"}})");
}

TEST(Cleaning, JsonTextIsDescribedAsTheCallerMeantIt) {
  const Sent sent(R"({"properties":{"open":{"type":"object","properties":{}},
      "record":{"type":"object","propertyNames":{"type":"string"},"additionalProperties":{},"default":{}},
      "fixed":{"properties":{"x":{"type":"integer"}},"enum":[{"x":1,"y":2}]}}})",
                  {Profile::anthropic});
  const std::string any_object = "JSON text, written inside a string, of: {any name: any value}.";
  EXPECT_EQ(sent.property("open")["description"].str(), any_object);
  EXPECT_EQ(sent.property("record")["description"].str(), "Default: {}. " + any_object);
  EXPECT_FALSE(sent.property("record")["default"].exists());
  EXPECT_EQ(sent.reply(R"({"fixed":"{\"x\":1,\"y\":2}"})"), R"({"fixed":{"x":1,"y":2}})");
}

TEST(Cleaning, RecursionTakesTheFormEachProviderAllows) {
  const std::string tree =
      R"({"type":"object","properties":{"kids":{"type":"array","items":{"$ref":"#"}}},"required":["kids"]})";
  EXPECT_EQ(Sent(tree, {Profile::openai_strict}).property("kids")["items"].raw(), R"({"$ref":"#"})");
  const Sent gemini(tree, {Profile::gemini});
  EXPECT_FALSE(gemini.form.root()["required"]);
  EXPECT_THAT(gemini.reply("{}"), StartsWith("$.kids: expected this required property"));
  EXPECT_EQ(Sent(tree, {Profile::anthropic}).reply(R"({"kids":[{"kids":["{\"kids\":[]}"]}]})"),
            R"({"kids":[{"kids":[{"kids":[]}]}]})");
  EXPECT_THAT(Sent(R"({"type":"array","items":{"$ref":"#"}})", {Profile::gemini}).cleaned.text,
              Not(HasSubstr("$ref")));
}

TEST(Cleaning, SizeLimitsAreKeptOrStrictnessIsGivenUp) {
  const Sent choices(
      R"({"properties":{"a":{"enum":[)" + numbered(R"("v{0}")", 1001) + R"(]}},"required":["a"]})",
      {Profile::openai_strict});
  EXPECT_TRUE(choices.cleaned.strict);
  EXPECT_THAT(choices.property("a")["description"].str(), HasSubstr(R"("v1000")"));

  const Sent deep(repeated(R"({"type":"object","properties":{"a":)", 11) + "{}" + repeated("}}", 11),
                  {Profile::openai_strict});
  EXPECT_FALSE(deep.cleaned.strict);
  EXPECT_THAT(deep.cleaned.changes.front(), HasSubstr("more than 10 levels"));

  const Sent optional(R"({"properties":{)" + numbered(R"("p{0}":{{"type":["number","null"]}})", 27) + "}}",
                      {Profile::anthropic});
  EXPECT_TRUE(optional.cleaned.strict);
  EXPECT_EQ(optional.reply(R"({"p0":null,"p16":[1.0],"p17":[],"p24":[],"p25":[[]],"p26":[[2]]})"),
            R"({"p0":null,"p16":1.0,"p17":null,"p25":null,"p26":2})");
}

TEST(Cleaning, TheCallersOwnProviderGetsNoMoreChangeThanItNeeds) {
  const std::string loose = R"({"type": "object", "properties": {"a": {"not": {}}}})";
  const std::string strict =
      R"({"$schema":"x","type":"object","properties":{"a":{"type":["string","null"],"maxLength":3}},"required":["a"],"additionalProperties":false})";
  for (const Profile profile :
       {Profile::openai_strict, Profile::anthropic, Profile::generic, Profile::gemini}) {
    const Sent sent(loose, {profile, true, false});
    EXPECT_TRUE(sent.cleaned.unchanged && !sent.cleaned.strict && !sent.cleaned.reshaping);
    EXPECT_EQ(sent.cleaned.text, R"({"type":"object","properties":{"a":{"not":{}}}})");
  }
  EXPECT_TRUE(Sent(strict, {Profile::openai_strict, true, true}).cleaned.unchanged);
  EXPECT_FALSE(Sent(strict, {Profile::anthropic, true, true}).cleaned.unchanged);
  EXPECT_FALSE(Sent(loose, {Profile::openai_strict, true, true}).cleaned.unchanged);

  const auto typed = [](std::string_view text) {
    return Sent(text, {Profile::gemini, true}, Use::response, Syntax::gemini_typed).cleaned.unchanged;
  };
  EXPECT_TRUE(typed(R"({"type":"ARRAY","max_items":"2","items":{"type":"STRING","nullable":true}})"));
  EXPECT_FALSE(typed(R"({"type":"OBJECT","additionalProperties":{"type":"STRING"}})"));
  EXPECT_FALSE(typed(R"({"type":["string","null"]})"));
}

TEST(Cleaning, GeminiTypedSchemasKeepTheirOrderElsewhere) {
  const Sent sent(
      R"({"type":"OBJECT","properties":{"a":{"type":"INTEGER","enum":["1"]},"b":{"type":"STRING","nullable":true}},"property_ordering":["b","a"]})",
      {Profile::generic}, Use::response, Syntax::gemini_typed);
  EXPECT_EQ(
      sent.cleaned.text,
      R"({"type":"object","properties":{"b":{"anyOf":[{"type":"string"},{"type":"null"}]},"a":{"type":"integer","enum":[1]}}})");
}

TEST(Cleaning, AToolIsStrictOnlyIfAsked) {
  const std::string text = R"({"properties":{"a":{"type":"array","uniqueItems":true,"x-note":1}}})";
  const Sent ordinary(text, {Profile::openai_strict}, Use::tool);
  EXPECT_FALSE(ordinary.cleaned.strict);
  EXPECT_EQ(
      ordinary.cleaned.text,
      R"({"properties":{"a":{"type":"array","uniqueItems":true,"x-note":1,"items":{}}},"type":"object"})");
  EXPECT_TRUE(Sent(text, {Profile::openai_strict, false, true}, Use::tool).cleaned.strict);

  const Sent either(
      R"({"oneOf":[{"properties":{"a":{}},"required":["a"]},{"properties":{"b":{}},"required":["b"]}]})",
      {Profile::anthropic}, Use::tool);
  EXPECT_EQ(either.reply(R"({"value":{"b":1}})"), R"({"b":1})");
}

TEST(Cleaning, AToolWithoutParametersTakesAnEmptyObject) {
  for (const std::string_view text :
       {"", "null", "{}", R"({"type":"object"})", R"({"type":"object","properties":{}})"}) {
    for (const Profile profile : provider_profiles) {
      const Sent sent(text, {profile, false, true}, Use::tool);
      EXPECT_EQ(sent.form.root()["required"].size(), 0) << text;
      EXPECT_EQ(sent.reply(sent.property("unused") ? R"({"unused":true})" : "{}"), "{}");
    }
  }
}

TEST(Cleaning, AToolThatMayTakeAnObjectIsOfferedNothingElse) {
  const std::string others =
      R"({"type":"integer"},{"type":"array"},{"properties":{"value":{"type":"integer"}},"required":["value"]})";
  for (const Profile profile : provider_profiles) {
    const Sent one(R"({"anyOf":[)" + others + "]}", {profile, false, true}, Use::tool);
    EXPECT_EQ(one.reply(R"({"value":1})"), R"({"value":1})");
    const Sent two(R"({"anyOf":[{"properties":{"a":{"type":"string"}}},)" + others + "]}",
                   {profile, false, true}, Use::tool);
    EXPECT_EQ(two.property("value")["anyOf"].size(), 2) << two.cleaned.text;
    EXPECT_EQ(two.reply(R"({"value":{"a":"x"}})"), R"({"a":"x"})");
  }
}

TEST(Cleaning, EveryLadderEndsAndOnlyThatOfAResponseInThePrompt) {
  for (const Profile first : provider_profiles) {
    EXPECT_EQ(profile_named(name_of(first)), first);
    for (const Use use : {Use::response, Use::tool}) {
      Profile last = first;
      for (int rung = 0; rung < 3; ++rung) last = plainer_than(last, use).value_or(last);
      EXPECT_FALSE(plainer_than(last, use));
      EXPECT_EQ(last == Profile::prompt, use == Use::response);
    }
  }
  EXPECT_EQ(compiled("{ \"not\" : {}\n}")->cleaned({Profile::prompt}).text, R"({"not":{}})");
}

// The faults that users have reported of other gateways.
TEST(Reports, EachSchemaReachesEveryProviderWhole) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const json::Document& line : testing::shared_lines("reports.jsonl")) {
    const json::Value input = line.root()["input"];
    if (!input["schema"]) continue;
    SCOPED_TRACE(line.root()["id"].str());
    for (const Profile profile : provider_profiles) {
      const Sent sent(input["schema"].raw(), {profile, false, true},
                      input["use"].str() == "tool" ? Use::tool : Use::response);
      EXPECT_LT(sent.cleaned.text.size(), 200'000);
      for (const json::Value property : input["schema"]["properties"])
        EXPECT_TRUE(sent.property(property.key()));
      EXPECT_GE(sent.form.root()["required"].size(), input["schema"]["required"].size());
    }
  }
}

TEST(Reports, EachReplyGetsItsExpectedVerdict) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::map<std::string_view, std::pair<Profile, std::string>> expected{
      {"anthropic-bounds",
       {Profile::anthropic,
        "$.pros: expected at least 3 items, found 1\n$.stars: expected a value of at most 5"}},
      {"fenced-json", {Profile::generic, R"({"city": "Porto"})"}},
      {"think-block-first", {Profile::generic, R"({"even": true})"}},
      {"raw-newline-in-string", {Profile::generic, R"({"script": "for f in *; do\n\techo $f\ndone"})"}},
      {"strict-optional-field", {Profile::openai_strict, R"({"ships":[{"name":"Tern"}]})"}},
      {"loop-in-number", {Profile::gemini, "$: expected one whole JSON value"}},
      {"loop-of-array-items", {Profile::gemini, "$: expected one whole JSON value"}},
      {"stop-with-no-parts", {Profile::gemini, "$: expected one whole JSON value"}},
  };
  for (const json::Document& line : testing::shared_lines("reports.jsonl")) {
    const json::Value input = line.root()["input"];
    const auto row = expected.find(line.root()["id"].str());
    if (row == expected.end()) continue;
    const json::Document body = parsed(input["reply"]["body"].str());
    const std::string output =
        std::string(body.root()["content"].at(0)["text"].str())
            .append(body.root()["choices"].at(0)["message"]["content"].str())
            .append(body.root()["candidates"].at(0)["content"]["parts"].at(0)["text"].str());
    EXPECT_THAT(Sent(input["schema"].raw(), {row->second.first}).reply(output),
                StartsWith(row->second.second))
        << row->first;
  }
}

TEST(Reports, MapsListsOfTypesAndAllOfReachGemini) {
  const std::string text =
      R"({"type":"object","required":["map"],"properties":{"map":{"type":"object","additionalProperties":{"type":"number"}},
      "both":{"allOf":[{"properties":{"a":{"type":["string","null"]}},"required":["a"]},{"properties":{"b":{"type":"array","items":{}}}}]}}})";
  const Sent json_schema(text, {Profile::gemini}, Use::tool);
  EXPECT_EQ(json_schema.property("map").raw(),
            R"({"type":"object","additionalProperties":{"type":"number"}})");
  EXPECT_EQ(
      json_schema.property("both").raw(),
      R"({"type":"object","properties":{"a":{"anyOf":[{"type":"string"},{"type":"null"}]},"b":{"type":"array","items":{}}},"required":["a"]})");
  const Sent typed(text, {Profile::gemini_openapi}, Use::tool);
  EXPECT_EQ(typed.property("both")["properties"]["a"].raw(), R"({"type":"string","nullable":true})");
  EXPECT_EQ(typed.reply(R"({"map":[{"key":"tea","value":2.50}]})"), R"({"map":{"tea":2.50}})");
}

}  // namespace
}  // namespace backstop::schema
