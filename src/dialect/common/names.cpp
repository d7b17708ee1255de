#include "dialect/common/names.hpp"

#include <algorithm>

#include <unordered_set>

#include "backstop/core/json_writer.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

constexpr std::size_t longest_name = 64;
using Rename = std::function<std::string(std::string_view)>;

bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_letter_or_underscore(char c) { return is_ascii_letter(c) || c == '_'; }
bool fits_parameter_name(char c) { return is_letter_or_underscore(c) || (c >= '0' && c <= '9'); }
bool fits_tool_name(char c) { return fits_parameter_name(c) || c == '-'; }

// What every provider takes.
struct NameRule {
  bool (*starts)(char);
  bool (*fits)(char);
};
constexpr NameRule tool_name_rule{.starts = is_ascii_letter, .fits = fits_tool_name};
constexpr NameRule parameter_name_rule{.starts = is_letter_or_underscore, .fits = fits_parameter_name};

// FNV-1a, in base 62.
std::string digest_of(std::string_view text, std::size_t length) {
  constexpr std::string_view digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  std::string digest;
  for (; digest.size() < length; hash /= digits.size()) digest += digits[hash % digits.size()];
  return digest;
}

bool is_plain_name(std::string_view name, NameRule rule) {
  return !name.empty() && name.size() <= longest_name && rule.starts(name.front()) &&
         std::ranges::all_of(name, rule.fits);
}

// The model still has to understand the name. Of a long one both ends stay: the start says whose tool it
// is, and the end what it does. The digest keeps a.b and a/b apart.
std::string plain_name(std::string_view name, NameRule rule) {
  constexpr std::size_t digest_length = 6;
  constexpr std::size_t room = longest_name - digest_length - 1;
  constexpr std::size_t kept_start = 16;
  if (is_plain_name(name, rule)) return std::string(name);
  std::string plain(name);
  std::ranges::replace_if(plain, [&](char c) { return !rule.fits(c); }, '_');
  if (plain.empty() || !rule.starts(plain.front())) plain.insert(0, "x");
  if (plain.size() > room) plain.replace(kept_start, plain.size() - room + 1, "_");
  return concat({plain, "_", digest_of(name, digest_length)});
}

void write_renamed(json::Value value, const Rename& rename, json::Writer& out) {
  if (value.is_object()) {
    out.begin_object();
    for (const json::Value member : value) write_renamed(member, rename, out.key(rename(member.key())));
    out.end_object();
  } else if (value.is_array()) {
    out.begin_array();
    for (const json::Value item : value) write_renamed(item, rename, out);
    out.end_array();
  } else {
    out.value(value);
  }
}

bool is_schema_key(std::string_view key) {
  return is_any_spelling(key, {"parameters", "parametersjsonschema", "inputschema"});
}

// The members through which a tool's name is reached, in any dialect. Free-form data is under none of them.
bool leads_to_names(std::string_view key) {
  return is_any_spelling(
      key, {"messages", "contents", "content", "parts", "toolcalls", "function", "functioncall",
            "functionresponse", "tooluse", "tools", "functions", "functiondeclarations", "toolspec",
            "toolconfig", "toolchoice", "tool", "allowedtools", "functioncallingconfig"});
}

class Renamer {
 public:
  Renamer(Renaming renaming, json::Splice& splice) : renaming_(renaming), splice_(splice) {}

  void rename(json::Value request) {
    for (const json::Value member : request) {
      if (member.key() == "input" || leads_to_names(member.key())) visit(member);
    }
    // Only now are all the parameters known.
    if (odd_parameters_.empty()) return;
    for (const json::Value arguments : arguments_) rename_arguments(arguments);
  }

 private:
  void visit(json::Value holder) {
    for (const json::Value member : holder) {
      const std::string_view key = member.key();
      if (holder.is_array() || leads_to_names(key)) {
        visit(member);
      } else if (key == "name" && is_one_of(holder["role"].str(), {"", "tool", "function"})) {
        rename_tool(member);
      } else if (is_spelling(key, "allowedfunctionnames")) {
        for (const json::Value name : member) rename_tool(name);
      } else if (is_one_of(key, {"arguments", "args", "input"})) {
        arguments_.push_back(member);
      } else if (renaming_.parameters && is_schema_key(key)) {
        rename_parameters(member);
      }
    }
  }

  void rename_tool(json::Value name) {
    if (!renaming_.tools || !name.is_string() || is_plain_tool_name(name.str())) return;
    splice_.replace(name, json::quote(plain_tool_name(name.str())));
  }

  void rename_parameters(json::Value schema) {
    bool has_odd = false;
    for_each_odd_parameter(schema, [&](json::Value property) {
      odd_parameters_.insert(property.key());
      has_odd = true;
    });
    if (!has_odd) return;
    std::string text;
    json::Writer out(text);
    write_schema(schema, out);
    splice_.replace(schema, std::move(text));
  }

  void write_schema(json::Value schema, json::Writer& out) const {
    if (schema.is_array()) {
      out.begin_array();
      for (const json::Value item : schema) write_schema(item, out);
      out.end_array();
    } else if (schema.is_object()) {
      out.begin_object();
      for (const json::Value keyword : schema) write_keyword(keyword, out.key(keyword.key()));
      out.end_object();
    } else {
      out.value(schema);
    }
  }

  void write_keyword(json::Value keyword, json::Writer& out) const {
    if (keyword.key() == "properties" && keyword.is_object()) {
      out.begin_object();
      for (const json::Value property : keyword) write_schema(property, out.key(sent_name(property.key())));
      out.end_object();
    } else if (keyword.is_array() && is_any_spelling(keyword.key(), {"required", "propertyordering"})) {
      out.begin_array();
      for (const json::Value name : keyword) out.string(sent_name(name.str()));
      out.end_array();
    } else {
      write_schema(keyword, out);
    }
  }

  std::string sent_name(std::string_view key) const {
    return odd_parameters_.contains(key) ? plain_parameter_name(key) : std::string(key);
  }

  void rename_arguments(json::Value arguments) {
    const auto rename = [&](std::string_view key) { return sent_name(key); };
    json::Document document;
    if (arguments.is_object()) {
      splice_.replace(arguments, with_keys_renamed(arguments, rename));
    } else if (arguments.key() == "arguments" && document.parse(arguments.str())) {
      splice_.replace(arguments, json::quote(with_keys_renamed(document.root(), rename)));
    }
  }

  Renaming renaming_;
  json::Splice& splice_;
  std::unordered_set<std::string_view> odd_parameters_;
  std::vector<json::Value> arguments_;
};

}  // namespace

bool is_plain_tool_name(std::string_view name) { return is_plain_name(name, tool_name_rule); }
std::string plain_tool_name(std::string_view name) { return plain_name(name, tool_name_rule); }
bool is_plain_parameter_name(std::string_view name) { return is_plain_name(name, parameter_name_rule); }
std::string plain_parameter_name(std::string_view name) { return plain_name(name, parameter_name_rule); }

std::string short_call_id(std::string_view id) {
  constexpr std::size_t length = 9;
  const bool is_short = id.size() == length &&
                        std::ranges::all_of(id, [](char c) { return c != '_' && fits_parameter_name(c); });
  return is_short ? std::string(id) : digest_of(id, length);
}

void for_each_odd_parameter(json::Value schema, const std::function<void(json::Value)>& visit) {
  for (const json::Value keyword : schema) {
    if (keyword.key() != "properties" || !keyword.is_object()) {
      for_each_odd_parameter(keyword, visit);
      continue;
    }
    for (const json::Value property : keyword) {
      if (!is_plain_parameter_name(property.key())) visit(property);
      for_each_odd_parameter(property, visit);
    }
  }
}

std::string with_keys_renamed(json::Value value, const Rename& rename) {
  std::string text;
  json::Writer out(text);
  write_renamed(value, rename, out);
  return text;
}

void make_names_plain(json::Value request, Renaming renaming, json::Splice& splice) {
  Renamer(renaming, splice).rename(request);
}

}  // namespace backstop::dialect
