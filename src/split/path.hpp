#pragma once

#include <algorithm>

#include "backstop/config/split.hpp"
#include "backstop/core/json.hpp"

namespace backstop::split {

inline json::Value value_at(json::Value root, const config::JsonPath& path) {
  for (const std::string& name : path) root = root[name];
  return root;
}

inline config::JsonPath child_path(config::JsonPath path, std::string_view name) {
  path.emplace_back(name);
  return path;
}

// What the settings say of one place in the answer.
struct Treatment {
  std::optional<config::MergeRule> rule;
  bool holds_rules = false;  // it is an object on the way to a place that has one
};

inline Treatment treatment_of(const config::JsonPath& place, const config::Split& settings) {
  Treatment treatment;
  const auto consider = [&](const config::JsonPath& path, config::MergeRule rule) {
    if (path == place) {
      treatment.rule = rule;
    } else if (std::ranges::mismatch(place, path).in1 == place.end()) {
      treatment.holds_rules = true;
    }
  };
  consider(settings.into, config::MergeRule::concat);
  for (const config::MergeField& field : settings.merge) consider(field.path, field.rule);
  return treatment;
}

}  // namespace backstop::split
