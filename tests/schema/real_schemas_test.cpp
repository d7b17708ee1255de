#include <iostream>

#include "backstop/core/text.hpp"
#include "helpers.hpp"
#include "provider_rules.hpp"

namespace backstop::schema {
namespace {

std::string without_quotes(std::string text) {
  std::erase(text, '"');
  return text;
}

TEST(RealSchemas, ValidInstancesAreDeliveredUnchangedAndInvalidOnesAreNot) {
  SKIP_WITHOUT_SHARED_DATA();
  std::size_t unquoted = 0;
  std::size_t bad_formats = 0;
  std::size_t bad_formats_caught = 0;
  for (const json::Document& line : testing::shared_lines("schemas.jsonl")) {
    const json::Value entry = line.root();
    SCOPED_TRACE(entry["id"].str());
    const auto schema = compiled(entry["schema"].raw());
    EXPECT_TRUE(schema->unchecked().empty()) << schema->unchecked().front().reason;
    const Cleaned& strict = schema->cleaned({.profile = Profile::openai_strict});
    for (const json::Value instance : entry["valid"]) {
      EXPECT_EQ(outcome(instance.raw(), schema.get()), instance.raw());
      // From a provider that ignores the strict form. Only a string where JSON text is due can be misread.
      if (!contains(strict.text, "inside a string")) {
        EXPECT_EQ(outcome(instance.raw(), schema.get(), &strict), instance.raw());
      }
    }
    for (const json::Value instance : entry["invalid"]) {
      const Verdict verdict = check(instance.raw(), schema.get(), nullptr);
      if (verdict.status == Verdict::Status::violation) continue;
      ++unquoted;
      ASSERT_TRUE(verdict.healed && is_valid(*schema, *verdict.replacement)) << instance.raw();
      EXPECT_EQ(without_quotes(*verdict.replacement), without_quotes(std::string(instance.raw())));
    }
    for (const json::Value instance : entry["invalid_format"]) {
      ++bad_formats;
      bad_formats_caught += schema->validate(instance).empty() ? 0 : 1;
    }
  }
  std::cout << unquoted << " invalid instances are healed by unquoting\n";
  std::cout << bad_formats_caught << " of " << bad_formats << " instances with a bad format are refused\n";
}

class RealSchemasFor : public ::testing::TestWithParam<Profile> {};

TEST_P(RealSchemasFor, EveryCleanedSchemaObeysItsProvider) {
  SKIP_WITHOUT_SHARED_DATA();
  const Profile profile = GetParam();
  const auto lines = testing::shared_lines("schemas.jsonl");
  std::size_t strict = 0;
  for (const json::Document& line : lines) {
    for (const Use use : {Use::response, Use::tool}) {
      const auto schema = compiled(line.root()["schema"].raw(), use);
      const Cleaned& cleaned = schema->cleaned({.profile = profile});
      EXPECT_EQ(broken_provider_rule(cleaned, profile, use), "") << line.root()["id"].str();
      if (use == Use::tool) {
        EXPECT_FALSE(cleaned.strict);
      }
      strict += cleaned.strict ? 1 : 0;
    }
  }
  std::cout << strict << " of " << lines.size() << " stay strict for " << name_of(profile) << '\n';
  if (profile == Profile::openai_strict) {
    EXPECT_GE(strict * 100, lines.size() * 85);
  }
}

INSTANTIATE_TEST_SUITE_P(Profiles, RealSchemasFor, ::testing::ValuesIn(provider_profiles));

}  // namespace
}  // namespace backstop::schema
