#include <iostream>
#include <sstream>

#include "backstop/core/json_splice.hpp"
#include "backstop/core/json_writer.hpp"
#include "helpers.hpp"
#include "provider_rules.hpp"

namespace backstop::schema {
namespace {

struct SuiteScore {
  std::size_t cases = 0;
  std::size_t refused = 0;
  std::size_t format_only = 0;
};

void run_suite_group(json::Value group, const std::string& draft, SuiteScore& score) {
  json::Splice splice;
  if (group["schema"].is_object() && !group["schema"]["$schema"])
    splice.set(group["schema"], "$schema", json::quote(draft));
  const std::string text = splice.apply(group["schema"]);
  const auto schema = compiled(text);
  for (const Profile profile : provider_profiles) {
    EXPECT_EQ(broken_provider_rule(schema->cleaned({.profile = profile}), profile, Use::response), "")
        << name_of(profile) << text;
  }
  for (const json::Value test : group["tests"]) {
    ++score.cases;
    const bool valid = schema->validate(test["data"]).empty();
    if (!schema->unchecked().empty()) {
      ++score.refused;
      EXPECT_TRUE(valid || test["valid"].is_false())
          << "what is enforced of " << text << " refuses " << test.raw();
    } else if (test["description"].str().ends_with("is only an annotation by default")) {
      score.format_only += valid ? 0 : 1;
    } else {
      EXPECT_EQ(valid, test["valid"].is_true()) << text << test.raw();
    }
  }
}

SuiteScore run_suite(const std::string& folder, const std::string& draft) {
  SuiteScore score;
  for (const auto& file :
       std::filesystem::directory_iterator(testing::shared_data() / "json-schema-suite" / folder)) {
    std::ostringstream text;
    text << std::ifstream(file.path()).rdbuf();
    const json::Document groups = parsed(text.str());
    for (const json::Value group : groups.root()) run_suite_group(group, draft, score);
  }
  std::cout << folder << ": " << score.cases << " cases, " << score.refused << " refused, "
            << score.format_only << " differ because a format is asserted\n";
  EXPECT_GT(score.cases, 0);
  return score;
}

TEST(OfficialSuite, Draft7) {
  SKIP_WITHOUT_SHARED_DATA();
  const SuiteScore score = run_suite("draft7", "http://json-schema.org/draft-07/schema#");
  EXPECT_LE(score.refused * 100, score.cases);
}

TEST(OfficialSuite, Draft2020) {
  SKIP_WITHOUT_SHARED_DATA();
  const SuiteScore score = run_suite("draft2020-12", "https://json-schema.org/draft/2020-12/schema");
  EXPECT_LE(score.refused * 100, score.cases * 12);
}

}  // namespace
}  // namespace backstop::schema
