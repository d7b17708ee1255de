#include "split/answer_schema.hpp"

#include <fmt/format.h>

#include <unordered_set>

#include "backstop/core/text.hpp"
#include "split/path.hpp"

namespace backstop::split {
namespace {

using Schemas = std::vector<json::Value>;

// Missing unless it is a JSON pointer into `root`.
json::Value target_of(std::string_view reference, json::Value root) {
  if (reference == "#") return root;
  if (!reference.starts_with("#/")) return {};
  json::Value target = root;
  for (std::size_t begin = 2, end = 0; begin <= reference.size(); begin = end + 1) {
    end = std::min(reference.find('/', begin), reference.size());
    std::string name = percent_decode(reference.substr(begin, end - begin));
    replace_all(name, "~1", "/");
    replace_all(name, "~0", "~");
    const auto index = parse_integer(name);
    target = target.is_array() && index ? target.at(static_cast<std::size_t>(*index)) : target[name];
  }
  return target;
}

// These, and all that they refer to or combine.
Schemas expanded(Schemas open, json::Value root) {
  // Each reference is a search of its own, and this runs on an event loop.
  constexpr std::size_t most_schemas = 256;
  Schemas all;
  std::unordered_set<const json::Node*> seen;
  while (!open.empty() && all.size() < most_schemas) {
    const json::Value schema = open.back();
    open.pop_back();
    if (!schema.is_object() || !seen.insert(schema.node()).second) continue;
    all.push_back(schema);
    for (const char* keyword : {"$ref", "ref"}) open.push_back(target_of(schema[keyword].str(), root));
    for (const char* keyword : {"allOf", "anyOf", "any_of", "oneOf"})
      open.insert(open.end(), schema[keyword].begin(), schema[keyword].end());
  }
  return all;
}

// The schemas that speak of one place in the answer.
Schemas schemas_at(json::Value root, const config::JsonPath& path) {
  Schemas schemas = expanded({root}, root);
  for (const std::string& name : path) {
    for (json::Value& schema : schemas) schema = schema["properties"][name];
    schemas = expanded(std::move(schemas), root);
  }
  return schemas;
}

bool describes_array(json::Value schema) {
  return contains(to_lower(schema["type"].raw()), "array") || schema["items"].is_object();
}

// Protobuf's JSON writes it as a string.
std::optional<std::size_t> length_in(json::Value bound) {
  const auto length = bound.is_string() ? parse_integer(bound.str()) : bound.integer();
  if (!length || *length < 0) return std::nullopt;
  return static_cast<std::size_t>(*length);
}

void set_length(json::Value bound, std::size_t length, json::Splice& edits) {
  edits.replace(bound, bound.is_string() ? fmt::format("\"{}\"", length) : fmt::to_string(length));
}

std::optional<config::JsonPath> field_without_rule_in(const config::JsonPath& place, json::Value root,
                                                      const config::Split& settings) {
  const Treatment treatment = treatment_of(place, settings);
  if (treatment.rule) return std::nullopt;
  if (!treatment.holds_rules) return place;
  std::unordered_set<std::string_view> seen;
  for (const json::Value schema : schemas_at(root, place)) {
    std::vector<std::string_view> names;
    for (const json::Value name : schema["required"]) names.push_back(name.str());
    for (const json::Value property : schema["properties"]) {
      if (treatment_of(child_path(place, property.key()), settings).holds_rules)
        names.push_back(property.key());
    }
    for (const std::string_view name : names) {
      if (!seen.insert(name).second) continue;
      if (auto field = field_without_rule_in(child_path(place, name), root, settings)) return field;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<LengthBounds> LengthBounds::at(json::Value schema, const config::JsonPath& path) {
  const Schemas schemas = schemas_at(schema, path);
  if (std::ranges::none_of(schemas, describes_array)) return std::nullopt;
  LengthBounds bounds;
  for (const json::Value array : schemas) {
    for (const json::Value keyword : array) {
      const bool is_minimum = keyword.key() == "minItems" || keyword.key() == "min_items";
      const bool is_maximum = keyword.key() == "maxItems" || keyword.key() == "max_items";
      const auto length = is_minimum || is_maximum ? length_in(keyword) : std::nullopt;
      if (length && is_minimum) {
        bounds.minimums_.push_back(keyword);
        bounds.least_ = std::max(bounds.least_, *length);
      } else if (length) {
        bounds.maximums_.push_back(keyword);
        bounds.most_ = std::min(bounds.most_.value_or(*length), *length);
      }
    }
  }
  return bounds;
}

// Nothing unless the bound counts results for each item. Any other holds for the merged answer alone: shared
// out, it would make a part invent results or drop some.
std::optional<std::size_t> LengthBounds::share(std::size_t bound, std::size_t part, std::size_t whole) const {
  if (bound != whole && (bound != fixed() || bound % whole != 0)) return std::nullopt;
  return bound / whole * part;
}

void LengthBounds::fit(std::size_t part, std::size_t whole, json::Splice& edits) const {
  for (const json::Value bound : minimums_)
    set_length(bound, share(length_in(bound).value_or(0), part, whole).value_or(0), edits);
  for (const json::Value bound : maximums_) {
    if (const auto length = share(length_in(bound).value_or(0), part, whole))
      set_length(bound, *length, edits);
  }
}

bool LengthBounds::allow(std::size_t length, std::size_t part, std::size_t whole) const {
  return length >= share(least_, part, whole).value_or(0) &&
         (!most_ || length <= share(*most_, part, whole).value_or(*most_));
}

std::optional<config::JsonPath> field_without_rule(json::Value schema, const config::Split& settings) {
  return field_without_rule_in({}, schema, settings);
}

}  // namespace backstop::split
