#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "backstop/schema/check.hpp"
#include "support/shared_data.hpp"

namespace backstop::schema {

using backstop::testing::parsed;

inline constexpr std::array<Profile, 5> provider_profiles{
    Profile::gemini, Profile::gemini_openapi, Profile::openai_strict, Profile::anthropic, Profile::generic};

inline std::shared_ptr<const Schema> compiled(std::string_view text, Use use = Use::response) {
  return Schema::compile(text, Syntax::json_schema, use);
}

inline bool is_valid(const Schema& schema, std::string_view value) {
  return schema.validate(parsed(value).root()).empty();
}

// What the caller gets, or the faults, one on each line.
inline std::string outcome(std::string_view output, const Schema* schema, const Cleaned* sent = nullptr) {
  const Verdict verdict = check(output, schema, sent);
  if (verdict.status == Verdict::Status::valid) return verdict.replacement.value_or(std::string(output));
  std::string faults;
  for (const Violation& violation : verdict.violations) {
    faults += (faults.empty() ? "" : "\n") + violation.path + ": " + violation.message;
  }
  return faults;
}

inline std::string repeated(std::string_view text, std::size_t count) {
  std::string result;
  for (std::size_t i = 0; i < count; ++i) result += text;
  return result;
}

}  // namespace backstop::schema
