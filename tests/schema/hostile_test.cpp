#include <gmock/gmock.h>

#include "helpers.hpp"
#include "hostile_schemas.hpp"
#include "provider_rules.hpp"

namespace backstop::schema {
namespace {

class Hostile : public ::testing::TestWithParam<std::size_t> {};

TEST_P(Hostile, GetsItsAnswerAndABoundedForm) {
  const HostileCase hostile = hostile_cases().at(GetParam());
  SCOPED_TRACE(hostile.name);
  const auto schema = compiled(hostile.schema);
  const std::string answer =
      schema->unchecked().empty() ? outcome(hostile.output, schema.get()) : schema->unchecked()[0].reason;
  if (hostile.answer.empty()) {
    EXPECT_TRUE(answer == hostile.output) << answer.substr(0, 300);
  } else {
    EXPECT_THAT(answer.substr(0, 5000), ::testing::HasSubstr(hostile.answer));
  }
  for (const Profile profile : {Profile::gemini, Profile::gemini_openapi, Profile::openai_strict}) {
    const Cleaned& cleaned = schema->cleaned({.profile = profile});
    EXPECT_LT(cleaned.text.size(), 400'000 + 4 * hostile.schema.size()) << name_of(profile);
    EXPECT_EQ(broken_provider_rule(cleaned, profile, Use::response), "") << name_of(profile);
  }
}

INSTANTIATE_TEST_SUITE_P(Schemas, Hostile, ::testing::Range<std::size_t>(0, hostile_case_count));

TEST(HostileCases, AreAllRun) { EXPECT_EQ(hostile_cases().size(), hostile_case_count); }

}  // namespace
}  // namespace backstop::schema
