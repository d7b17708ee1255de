#include "obedient_model.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"

namespace backstop::schema {
namespace {

using Text = std::optional<std::string>;

class ObedientModel {
 public:
  explicit ObedientModel(json::Value root) : root_(root) {}

  Text write(json::Value schema, json::Value value, bool told_json_text = false) {
    told_json_text =
        told_json_text || contains(schema["description"].str(), "JSON text, written inside a string");
    if (const std::string_view ref = schema["$ref"].str(); !ref.empty()) {
      return write(ref == "#" ? root_ : root_["$defs"][ref.substr(8)], value);
    }
    if (contains(schema["description"].str(), "Write an object or an array as JSON inside")) {
      const bool looks_like_json = trim(value.str()).find_first_of("{[\"") == 0;
      return value.is_object() || value.is_array() || looks_like_json ? json::quote(value.raw())
                                                                      : std::string(value.raw());
    }
    if (schema["anyOf"]) {
      for (const json::Value branch : schema["anyOf"]) {
        if (Text text = write(branch, value, told_json_text)) return text;
      }
      return std::nullopt;
    }
    const std::string_view type = schema["type"].str();
    if (type.empty() || (value.is_null() && schema["nullable"].is_true())) return std::string(value.raw());
    if (told_json_text && type != "null") {
      if (!value.exists()) return std::nullopt;
      const std::string text = json::quote(value.raw());
      return type == "object" ? "{\"json_text\":" + text + "}" : text;
    }
    if (contains(schema["description"].str(), "A list of one value, or empty")) {
      if (value.is_null() && contains(schema["description"].str(), "empty for null")) return "[]";
      const Text item = write(schema["items"], value);
      return item ? Text("[" + *item + "]") : std::nullopt;
    }
    if (type == "object") return value.is_object() ? object(schema, value) : std::nullopt;
    if (type == "array") return array(schema, value);
    return scalar(schema, value);
  }

 private:
  static Text scalar(json::Value schema, json::Value value) {
    const std::string_view type = schema["type"].str();
    const json::Value choices = schema["enum"];
    const bool fits =
        (type == "string" && value.is_string()) || (type == "boolean" && value.is_bool()) ||
        (type == "null" && value.is_null()) || (type == "number" && value.is_number()) ||
        (type == "integer" && value.is_number() && (value.integer() || !contains(value.raw(), ".")));
    const bool chosen = !choices || std::any_of(choices.begin(), choices.end(), [&](json::Value choice) {
      return choice.str() == value.str() && choice.number() == value.number() &&
             choice.is_true() == value.is_true();
    });
    return fits && chosen ? Text(value.raw()) : std::nullopt;
  }

  static bool is_pairs(json::Value schema) {
    return schema["items"]["properties"]["key"]["description"].str() == "Each key once.";
  }

  Text pairs(json::Value schema, const std::vector<json::Value>& members) {
    std::string text;
    json::Writer out(text);
    out.begin_array();
    for (const json::Value member : members) {
      const Text value = write(schema["items"]["properties"]["value"], member);
      if (!value) return std::nullopt;
      out.begin_object().key("key").string(member.key()).key("value").raw(*value).end_object();
    }
    out.end_array();
    return text;
  }

  Text array(json::Value schema, json::Value value) {
    if (is_pairs(schema))
      return value.is_object() ? pairs(schema, {value.begin(), value.end()}) : std::nullopt;
    if (!value.is_array()) return std::nullopt;
    std::string text;
    json::Writer out(text);
    out.begin_array();
    std::size_t position = 0;
    for (const json::Value item : value) {
      const json::Value positional = schema["prefixItems"].at(position++);
      const Text written = write(positional ? positional : schema["items"], item);
      if (!written) return std::nullopt;
      out.raw(*written);
    }
    out.end_array();
    return text;
  }

  Text object(json::Value schema, json::Value value) {
    std::string text;
    json::Writer out(text);
    out.begin_object();
    const json::Value properties = schema["properties"];
    const bool closed = schema["additionalProperties"].is_false() || schema["propertyOrdering"];
    std::vector<json::Value> further;
    for (const json::Value member : value) {
      const json::Value declared = properties[member.key()];
      if (!declared && closed) {
        further.push_back(member);
        continue;
      }
      const Text written = write(declared ? declared : schema["additionalProperties"], member);
      if (!written) return std::nullopt;
      out.key(member.key()).raw(*written);
    }
    for (const json::Value name : schema["required"]) {
      if (value[name.str()].exists()) continue;
      const json::Value declared = properties[name.str()];
      const bool is_list = declared["description"].str().starts_with("Further properties");
      const Text written = is_list ? pairs(declared, std::exchange(further, {})) : absence(declared);
      if (!written) return std::nullopt;
      out.key(name.str()).raw(*written);
    }
    out.end_object();
    return further.empty() ? Text(text) : std::nullopt;
  }

  static Text absence(json::Value schema) {
    if (contains(schema["description"].str(), "empty to leave this property out")) return "[]";
    if (contains(schema["anyOf"].back().raw(), "bsent")) return R"({"__absent__":true})";
    const bool nullable = schema["type"].str() == "null" || schema["anyOf"].back()["type"].str() == "null";
    return nullable ? Text("null") : std::nullopt;
  }

  json::Value root_;
};

}  // namespace

std::optional<std::string> written_for(json::Value sent, json::Value value) {
  return ObedientModel(sent).write(sent, value);
}

bool is_same_value(json::Value original, json::Value restored) {
  if (original.type() != restored.type()) return false;
  if (original.is_array())
    return std::equal(original.begin(), original.end(), restored.begin(), restored.end(), is_same_value);
  if (!original.is_object()) return original.raw() == restored.raw();
  return std::all_of(original.begin(), original.end(),
                     [&](json::Value member) { return is_same_value(member, restored[member.key()]); }) &&
         std::all_of(restored.begin(), restored.end(),
                     [&](json::Value member) { return original[member.key()].exists(); });
}

}  // namespace backstop::schema
