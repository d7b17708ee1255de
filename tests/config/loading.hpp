#pragma once

#include <gmock/gmock.h>

#include <map>
#include <string>

#include "backstop/config/load.hpp"

namespace backstop::config {

using Variables = std::map<std::string, std::string, std::less<>>;

inline Environment environment_of(Variables variables) {
  return [variables = std::move(variables)](std::string_view name) -> std::optional<std::string> {
    const auto found = variables.find(name);
    return found == variables.end() ? std::nullopt : std::optional(found->second);
  };
}

inline Settings loaded(const std::string& text, const Variables& variables = {}) {
  const auto settings = load({"etc/b.yaml", text}, environment_of(variables));
  if (!settings) throw std::runtime_error(settings.error().message);
  return *settings;
}

inline std::string refusal(const std::string& text, const Variables& variables = {}) {
  const auto settings = load({"b.yaml", text}, environment_of(variables));
  return settings ? "accepted" : settings.error().message;
}

// One line, for tests that are about something else.
inline const std::string two_providers = "providers: {a: {type: openai}, b: {type: gemini}}\n";

}  // namespace backstop::config
