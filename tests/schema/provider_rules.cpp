#include "provider_rules.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "backstop/core/text.hpp"

namespace backstop::schema {
namespace {

bool listed(const std::string& list, std::string_view word) {
  return contains(" " + list + " ", " " + std::string(word) + " ");
}

bool is_required(json::Value object, std::string_view name) {
  const json::Value names = object["required"];
  return std::any_of(names.begin(), names.end(), [&](json::Value each) { return each.str() == name; });
}

class ProviderRules {
 public:
  ProviderRules(json::Value root, Profile profile, bool strict)
      : root_(root),
        openai_(profile == Profile::openai_strict && strict),
        anthropic_(profile == Profile::anthropic && strict),
        gemini_(profile == Profile::gemini),
        typed_(profile == Profile::gemini_openapi),
        generic_(profile == Profile::generic) {
    walk(root, 0, true);
    for (const json::Value definition : root["$defs"]) {
      if (visited_.insert(definition.node()).second) walk(definition, 0, true);
    }
    if (openai_)
      rule(properties_ <= 5000 && enum_values_ <= 1000 && characters_ <= 120'000, "too large", root);
    if (anthropic_) rule(optional_ <= 24 && unions_ <= 16, "too complex", root);
    if (gemini_) {
      for (const json::Value definition : root["$defs"]) {
        std::set<const json::Node*> seen;
        rule(!must_reach(definition, definition, seen), "recursion through required properties", definition);
      }
    }
  }

  std::string broken;

 private:
  void rule(bool holds, std::string_view otherwise, json::Value where) {
    if (!holds && broken.empty()) broken = std::string(otherwise) + " at " + excerpt(where.raw(), 300);
  }

  json::Value target(json::Value schema) const {
    const std::string_view ref = schema["$ref"].str();
    if (ref == "#") return root_;
    return ref.starts_with("#/$defs/") ? root_["$defs"][ref.substr(8)] : json::Value();
  }

  std::string keywords() const {
    const std::string common = "type title description properties required items enum anyOf format minItems ";
    const std::string bounds = "minimum maximum maxItems ";
    const std::string json_schema = "additionalProperties $ref $defs ";
    if (openai_)
      return common + bounds + json_schema + "const pattern exclusiveMinimum exclusiveMaximum multipleOf";
    if (anthropic_) return common + json_schema + "const pattern default";
    if (typed_) return common + bounds + "nullable propertyOrdering";
    return common + bounds + json_schema + (gemini_ ? "prefixItems default" : "default");
  }

  void walk(json::Value schema, int level, bool is_top = false) {
    if (openai_ || anthropic_ || gemini_ || typed_ || generic_) {
      rule(schema.is_object(), "not an object", schema);
      std::set<std::string_view> seen;
      for (const json::Value member : schema) {
        rule(listed(keywords(), member.key()) && seen.insert(member.key()).second, member.key(), schema);
      }
      rule(is_top || !schema["$defs"], "nested $defs", schema);
    } else if (schema["$ref"]) {
      return;  // as the caller wrote it
    }
    if (schema["$ref"]) {
      const json::Value next = target(schema);
      rule(next.exists() && schema.size() == 1, "a $ref that dangles or has siblings", schema);
      if (next.node() != root_.node() && visited_.insert(next.node()).second) walk(next, level);
      return;
    }
    const std::string_view type = schema["type"].str();
    if (openai_ || anthropic_ || typed_)
      rule(!type.empty() != schema["anyOf"].exists(), "no single type", schema);
    if (schema["anyOf"]) {
      ++unions_;
      rule(schema["anyOf"].size() > 0 && (!typed_ || schema.size() == 1), "a bad anyOf", schema);
    }
    if (type == "object" || type == "array") rule(!openai_ || ++level <= 10, "too deep", schema);
    if (type == "array") rule(schema["items"].exists(), "no items", schema);
    if (type == "object") object(schema);
    scalars(schema);
    for (const std::string_view list : {"anyOf", "prefixItems", "properties"}) {
      for (const json::Value part : schema[list]) walk(part, level);
    }
    for (const std::string_view one : {"items", "additionalProperties"}) {
      if (schema[one].is_object()) walk(schema[one], level);
    }
  }

  void object(json::Value schema) {
    if (openai_ || anthropic_) rule(schema["additionalProperties"].is_false(), "an open object", schema);
    if (typed_) {
      rule(schema["properties"].size() > 0, "no properties", schema);
      rule(schema["propertyOrdering"].size() == schema["properties"].size(), "no order", schema);
    }
    std::set<std::string_view> undeclared;
    for (const json::Value name : schema["required"]) undeclared.insert(name.str());
    for (const json::Value property : schema["properties"]) {
      ++properties_;
      characters_ += property.key().size();
      if (undeclared.erase(property.key()) == 1) continue;
      ++optional_;
      rule(!openai_, "an optional property", schema);
    }
    if (!openai_ && !anthropic_ && !gemini_ && !typed_) return;
    rule(undeclared.empty(), "an undeclared required name", schema);
  }

  void scalars(json::Value schema) {
    rule(!schema["enum"] || schema["enum"].size() > 0, "an empty enum", schema);
    for (const json::Value value : schema["enum"]) {
      ++enum_values_;
      characters_ += value.str().size();
      if (typed_)
        rule(value.is_string() && schema["type"].str() == "string", "an enum of other than strings", schema);
      if (gemini_) rule(value.is_string() || value.is_number(), "an enum of other values", schema);
      if (anthropic_) rule(!value.is_object() && !value.is_array(), "an enum of containers", schema);
    }
    if (const json::Value format = schema["format"]; format && (openai_ || anthropic_ || typed_)) {
      const std::string nine = "date-time time date duration email hostname ipv4 ipv6 uuid";
      rule(listed(typed_       ? "date-time"
                  : anthropic_ ? nine + " uri"
                               : nine,
                  format.str()),
           "a format", schema);
    }
    if (openai_ || anthropic_) {
      for (const std::string_view feature : {"(?=", "(?!", "(?<"}) {
        rule(!contains(schema["pattern"].str(), feature), "lookaround", schema);
      }
    }
    if (anthropic_) rule(schema["minItems"].integer().value_or(0) <= 1, "minItems", schema);
  }

  bool must_reach(json::Value from, json::Value goal, std::set<const json::Node*>& seen) {
    if (from["$ref"]) {
      const json::Value next = target(from);
      return next.node() == goal.node() || (seen.insert(next.node()).second && must_reach(next, goal, seen));
    }
    std::vector<json::Value> parts{from["items"], from["additionalProperties"]};
    for (const std::string_view list : {"anyOf", "prefixItems"})
      parts.insert(parts.end(), from[list].begin(), from[list].end());
    for (const json::Value property : from["properties"]) {
      if (is_required(from, property.key())) parts.push_back(property);
    }
    return std::ranges::any_of(
        parts, [&](json::Value part) { return part.is_object() && must_reach(part, goal, seen); });
  }

  json::Value root_;
  bool openai_, anthropic_, gemini_, typed_, generic_;
  std::set<const json::Node*> visited_;
  std::size_t properties_ = 0, optional_ = 0, unions_ = 0, enum_values_ = 0, characters_ = 0;
};

}  // namespace

std::string broken_provider_rule(const Cleaned& cleaned, Profile profile, Use use) {
  json::Document document;
  const auto root = document.parse(cleaned.text, 2048);
  if (!root || contains(cleaned.text, "\n")) return "not one line of JSON";
  if (use == Use::tool || profile == Profile::openai_strict) {
    if ((*root)["type"].str() != "object") return "the root is not an object";
    for (const std::string_view keyword : {"anyOf", "oneOf", "allOf", "enum", "not"}) {
      if ((*root)[keyword]) return std::string(keyword) + " at the root";
    }
  }
  if (profile == Profile::gemini && use == Use::response && cleaned.reshaping)
    return "a response is reshaped";
  if (profile == Profile::anthropic && cleaned.strict && (*root)["$defs"]) return "definitions may recurse";
  return ProviderRules(*root, profile, cleaned.strict).broken;
}

}  // namespace backstop::schema
