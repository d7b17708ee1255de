#include "schema/graph/gemini_typed.hpp"

#include <algorithm>
#include <unordered_map>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "schema/cleaning/profiles.hpp"
#include "schema/compiled.hpp"
#include "schema/graph/references.hpp"

namespace backstop::schema {
namespace {

constexpr WordList typed_numbers{
    "minItems maxItems minLength maxLength minProperties maxProperties minimum maximum"};
constexpr WordList typed_others{
    "type format title description nullable enum items properties required pattern example anyOf "
    "propertyOrdering "
    "default"};

std::string camel_case(std::string_view name) {
  std::string result;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool joins =
        name[i] == '_' && i > 0 && i + 1 < name.size() && name[i + 1] >= 'a' && name[i + 1] <= 'z';
    result += joins ? static_cast<char>(name[++i] - 'a' + 'A') : name[i];
  }
  return result;
}

class TypedReader {
 public:
  FromTyped result;

  void schema(json::Value value) {
    if (!value.is_object()) {
      result.legal = false;
      if (!value.is_array()) return static_cast<void>(out_.value(value));
      return list(value);
    }
    const std::string type = to_lower(value["type"].str());
    out_.begin_object();
    for (const json::Value member : value) {
      const std::string key = camel_case(member.key());
      result.legal = result.legal && (typed_numbers.has(key) || typed_others.has(key));
      if (member || key == "const" || key == "default") keyword(key, member, value, type);
    }
    out_.end_object();
  }

 private:
  void keyword(const std::string& key, json::Value value, json::Value parent, const std::string& type) {
    constexpr WordList subschemas{"items additionalProperties not"};
    constexpr WordList lists{"anyOf oneOf allOf prefixItems"};
    if (key == "type") {
      result.legal = result.legal && value.is_string();
      if (type != "type_unspecified") out_.key(key).raw(to_lower(compact(value)));
    } else if (key == "propertyOrdering" || (key == "format" && value.str() == "enum")) {
      return;
    } else if (key == "enum" && value.is_array()) {
      enumeration(value, type);
    } else if (typed_numbers.has(key)) {
      out_.key(key);
      unquoted(value);
    } else if (key == "ref" || key == "$ref") {
      std::string target(value.str());
      replace_all(target, "#/defs/", "#/$defs/");
      out_.key("$ref").string(target);
    } else if ((key == "defs" || holds_named_schemas(key)) && value.is_object()) {
      out_.key(key == "defs" ? "$defs" : key);
      named_schemas(value,
                    parent["propertyOrdering"] ? parent["propertyOrdering"] : parent["property_ordering"]);
    } else if (subschemas.has(key)) {
      out_.key(key);
      schema(value);
    } else if (lists.has(key) && value.is_array()) {
      out_.key(key);
      list(value);
    } else {
      out_.key(key).compact(value);
    }
  }

  void list(json::Value schemas) {
    out_.begin_array();
    for (const json::Value item : schemas) schema(item);
    out_.end_array();
  }

  // Protobuf JSON writes 64-bit integers as strings, and the message holds every enumerated value as one.
  void unquoted(json::Value value) {
    const auto inner = scratch_.parse(value.str());
    out_.compact(inner && (inner->is_number() || inner->is_bool()) ? *inner : value);
  }

  void enumeration(json::Value values, const std::string& type) {
    if (values.size() == 0) return;  // protobuf cannot tell an empty list from none
    out_.key("enum").begin_array();
    for (const json::Value value : values) {
      result.legal = result.legal && value.is_string();
      if (type == "integer" || type == "number" || type == "boolean") {
        unquoted(value);
      } else {
        out_.compact(value);
      }
    }
    out_.end_array();
  }

  void named_schemas(json::Value object, json::Value ordering) {
    std::unordered_map<std::string_view, std::size_t> ranks;
    for (const json::Value name : ordering) ranks.emplace(name.str(), ranks.size());
    std::vector<json::Value> members(object.begin(), object.end());
    std::ranges::sort(members, {}, [&](json::Value member) {
      const auto rank = ranks.find(member.key());
      return std::pair(rank == ranks.end() ? ranks.size() : rank->second, member.node());
    });
    out_.begin_object();
    for (const json::Value member : members) {
      out_.key(member.key());
      schema(member);
    }
    out_.end_object();
  }

  json::Writer out_{result.json_schema};
  json::Document scratch_;
};

}  // namespace

FromTyped from_gemini_typed(json::Value typed) {
  TypedReader reader;
  reader.schema(typed);
  return std::move(reader.result);
}

}  // namespace backstop::schema
