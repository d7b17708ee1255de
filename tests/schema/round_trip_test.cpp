#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>
#include <iostream>
#include <random>

#include "backstop/core/text.hpp"
#include "backstop/schema/stream_restorer.hpp"
#include "helpers.hpp"
#include "obedient_model.hpp"
#include "provider_rules.hpp"

namespace backstop::schema {
namespace {

// A random schema, and a way to make values that satisfy it.
struct Specimen {
  std::string schema;
  std::function<std::string()> value;
};

class Specimens {
 public:
  explicit Specimens(unsigned seed) : random_(seed) {}

  Specimen whole() {
    Specimen root = make(3);
    root.schema =
        fmt::format(R"({{"allOf":[{}],"$defs":{{{}}}}})", root.schema, fmt::join(definitions_, ","));
    return root;
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }

  Specimen one_of(std::string schema, std::vector<std::string> values) {
    return {std::move(schema), [this, values = std::move(values)] { return values[below(values.size())]; }};
  }

  Specimen text() {
    return one_of(R"({"type":"string","maxLength":20})",
                  {R"("")", R"("12")", R"("null")", R"("{\"a\"")", R"("\u00e9\n")"});
  }
  Specimen number() {
    return one_of(R"({"type":"number","exclusiveMinimum":-1})",
                  {"0.10", "1E2", "-0", "12345678901234567890123"});
  }

  Specimen leaf() {
    switch (below(7)) {
      case 0:
        return text();
      case 1:
        return number();
      case 2:
        return one_of(R"({"enum":[1,"a",true,null]})", {"1", R"("a")", "true", "null"});
      case 3:
        return one_of(R"({"type":["integer","null"]})", {"3", "null"});
      case 4:
        return one_of(R"({"type":"object"})", {"{}", R"({"b":[1.50],"a":null})"});
      case 5:
        return one_of(R"({"const":{"a":2}})", {R"({"a":2})"});
      default:
        return one_of("{}", {"1.0", R"("1.0")", R"("x")", "[]", R"({"value":{"key":"k"}})", "false"});
    }
  }

  Specimen list(const Specimen& item) {
    return {fmt::format(R"({{"type":"array","items":{}}})", item.schema), [this, item] {
              std::vector<std::string> items(below(3));
              for (std::string& each : items) each = item.value();
              return fmt::format("[{}]", fmt::join(items, ","));
            }};
  }

  Specimen object(int depth, std::size_t count, bool with_others, const std::string& tag = {}) {
    constexpr std::array<std::string_view, 6> names{"title", "value", "key", "$ref", "entries", "a b"};
    const std::size_t first = below(names.size());
    std::vector<std::string> properties;
    std::vector<std::string> required;
    std::vector<std::function<std::string()>> members;
    const auto add = [&](std::string_view name, const Specimen& specimen, bool optional) {
      members.emplace_back([=, this] {
        return optional && below(2) == 0 ? "" : fmt::format(R"("{}":{})", name, specimen.value());
      });
      if (!optional) required.push_back(fmt::format(R"("{}")", name));
      return fmt::format(R"("{}":{})", name, specimen.schema);
    };
    if (!tag.empty()) properties.push_back(add("kind", one_of(R"({"const":)" + tag + "}", {tag}), false));
    for (std::size_t i = 0; i < count; ++i) {
      const bool optional = below(2) == 0;
      properties.push_back(add(names.at((first + i) % names.size()), make(depth - 1), optional));
    }
    const Specimen other = with_others ? make(depth - 1) : Specimen{"false"};
    if (with_others) {
      for (const std::string_view name : {"z", "y"}) add(name, other, true);
    }
    return {
        fmt::format(R"({{"type":"object","properties":{{{}}},"required":[{}],"additionalProperties":{}}})",
                    fmt::join(properties, ","), fmt::join(required, ","), other.schema),
        [members] {
          std::vector<std::string> written;
          written.reserve(members.size());
          for (const auto& member : members) written.push_back(member());
          std::erase(written, "");
          return fmt::format("{{{}}}", fmt::join(written, ","));
        }};
  }

  Specimen either(std::string_view keyword, const Specimen& a, const Specimen& b) {
    return {fmt::format(R"({{"{}":[{},{}]}})", keyword, a.schema, b.schema),
            [=, this] { return below(2) == 0 ? a.value() : b.value(); }};
  }

  Specimen tree(const Specimen& payload) {
    const std::string self = fmt::format(R"({{"$ref":"#/$defs/d{}"}})", definitions_.size());
    definitions_.push_back(fmt::format(
        R"("d{}":{{"properties":{{"v":{},"next":{{"anyOf":[{},{{"type":"null"}}]}}}},"required":["v","next"]}})",
        definitions_.size(), payload.schema, self));
    return {self, [this, payload] {
              std::string value = "null";
              for (std::size_t n = 1 + below(4); n > 0; --n)
                value = fmt::format(R"({{"v":{},"next":{}}})", payload.value(), value);
              return value;
            }};
  }

  Specimen make(int depth) {
    if (depth <= 0) return leaf();
    switch (below(10)) {
      case 0:
        return list(make(depth - 1));
      case 1:
        return object(depth, 0, true);
      case 2:
        return object(depth, 2, true);
      case 3: {
        const Specimen a = object(depth, 2, false, R"("a")");
        return either("oneOf", a, object(depth, 2, false, R"("b")"));
      }
      case 4: {
        const Specimen map = object(depth, 0, true);
        return either("anyOf", map, list(make(depth - 1)));
      }
      case 5:
        return either("anyOf", text(), one_of(R"({"type":"object"})", {R"({"a":1})"}));
      case 6:
        return tree(make(depth - 1));
      case 7: {
        const Specimen first = object(depth, 1, false, R"("first")");
        return {fmt::format(R"({{"prefixItems":[{},{}],"items":false}})", number().schema, first.schema),
                [first] { return fmt::format("[2.50,{}]", first.value()); }};
      }
      case 8:
        return leaf();
      default:
        return object(depth, 3, false);
    }
  }

  std::mt19937 random_;
  std::vector<std::string> definitions_;
};

// With white space around every bracket, comma and colon.
std::string spread_out(std::string_view text) {
  std::string spread;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    in_string = in_string != (c == '"');
    spread += !in_string && contains("{}[],:", {&c, 1}) ? fmt::format(" {}\n", c) : std::string(1, c);
    if (c == '\\') spread += text[++at];
  }
  return spread;
}

void expect_same_when_streamed(const Schema& schema, const Cleaned& sent, std::string_view reply) {
  const std::string checked = outcome(reply, &schema, &sent);
  StreamRestorer restorer(sent.reshaping);
  std::string streamed;
  std::minstd_rand random(reply.size());
  for (std::size_t at = 0, length = 0; at < reply.size(); at += length) {
    length = 1 + random() % 9;
    streamed += restorer.feed(reply.substr(at, length));
  }
  EXPECT_EQ(trim(streamed), trim(checked)) << reply;
  EXPECT_TRUE(checked.starts_with(streamed)) << reply;
}

TEST(StreamedRestoring, GivesPartsAsTheyCome) {
  const auto schema = compiled(
      R"({"type":"array","items":{"properties":{"a":{"type":"string"},"m":{"additionalProperties":{"type":"string"}}}}})");
  StreamRestorer restorer(schema->cleaned({.profile = Profile::openai_strict}).reshaping);
  EXPECT_EQ(restorer.feed(R"({"value":[{"a":nu)"), "[{");
  EXPECT_EQ(restorer.feed(R"(ll,"m":[{"key":"k","value":"Hel)"), R"("m":{"k":"Hel)");
  EXPECT_EQ(restorer.feed(R"(lo"}]}]})"), R"(lo"}}])");
}

// False if the value cannot be said in the form that was sent.
bool expect_round_trip(const Schema& schema, const Cleaned& sent, json::Value value) {
  const json::Document form = parsed(sent.text);
  const bool wrapped = std::ranges::any_of(
      sent.changes, [](const std::string& change) { return contains(change, "the root is sent"); });
  const json::Document whole = parsed(wrapped ? fmt::format(R"({{"value":{}}})", value.raw()) : value.raw());
  const auto reply = written_for(form.root(), whole.root());
  if (!reply) return false;
  if (sent.reshaping && reply->find_first_of("{[") == 0) {
    expect_same_when_streamed(schema, sent, *reply);
    expect_same_when_streamed(schema, sent, spread_out(*reply));
  }
  const std::string restored = outcome(*reply, &schema, &sent);
  json::Document document;
  EXPECT_TRUE(document.parse(restored) && is_same_value(value, document.root()))
      << "sent " << excerpt(sent.text, 2500) << "\nvalue " << excerpt(value.raw(), 500) << "\nreply "
      << excerpt(*reply, 500) << "\nrestored " << excerpt(restored, 500);
  return true;
}

class RoundTrip : public ::testing::TestWithParam<Profile> {};

TEST_P(RoundTrip, RandomValuesOfRandomSchemasComeBackTheSame) {
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    Specimens specimens(seed);
    const Specimen specimen = specimens.whole();
    SCOPED_TRACE(specimen.schema);
    // A tool that lists no parameters is taken to have none.
    const Use use = seed % 3 == 0 && contains(specimen.schema, "required") ? Use::tool : Use::response;
    const auto schema = compiled(specimen.schema, use);
    const Cleaned& sent = schema->cleaned({.profile = GetParam(), .strict = true});
    EXPECT_EQ(broken_provider_rule(sent, GetParam(), use), "");
    for (int i = 0; i < 6; ++i) {
      const json::Document value = parsed(specimen.value());
      ASSERT_EQ(outcome(value.text(), schema.get()), value.text());
      if (use == Use::tool && !value.root().is_object()) continue;  // no dialect has such arguments
      EXPECT_TRUE(expect_round_trip(*schema, sent, value.root()))
          << value.text() << " cannot be said in " << sent.text;
    }
  }
}

TEST_P(RoundTrip, RealInstancesComeBackTheSame) {
  SKIP_WITHOUT_SHARED_DATA();
  std::size_t instances = 0;
  std::size_t said = 0;
  for (const json::Document& line : testing::shared_lines("schemas.jsonl")) {
    if (line.root()["valid"].size() == 0) continue;
    SCOPED_TRACE(line.root()["id"].str());
    const auto schema = compiled(line.root()["schema"].raw());
    const Cleaned& sent = schema->cleaned({.profile = GetParam()});
    if (GetParam() == Profile::openai_strict && !sent.strict) continue;  // sent as the caller wrote it
    for (const json::Value instance : line.root()["valid"]) {
      ++instances;
      said += expect_round_trip(*schema, sent, instance) ? 1 : 0;
    }
  }
  // The others hold properties that their schema does not mention, which a closed object leaves out.
  std::cout << said << " of " << instances << " instances can be said for " << name_of(GetParam()) << '\n';
  EXPECT_GE(said * 100, instances * 85);
}

INSTANTIATE_TEST_SUITE_P(Profiles, RoundTrip, ::testing::ValuesIn(provider_profiles));

}  // namespace
}  // namespace backstop::schema
