#include "schema/validation/wording.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"

namespace backstop::schema {
namespace {

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

class Sketcher {
 public:
  explicit Sketcher(std::size_t length) : length_(length) {}

  std::string text;

  void node(const Node& schema) {
    const bool again = std::ranges::find(open_, &schema) != open_.end();
    if (again || full() || open_.size() > 12) {
      text += again ? "(the same shape again)" : "...";
      return;
    }
    if (std::ranges::all_of(schema.rules, goes_without_saying)) {
      text += schema.never ? "nothing" : "any value";
      return;
    }
    open_.push_back(&schema);
    const bool has_parts = schema.rule(Keyword::members) != nullptr || schema.rule(Keyword::items) != nullptr;
    const bool shows_type =
        (has_parts && schema.source["type"].size() < 2) || schema.rule(Keyword::enumeration) != nullptr;
    std::string_view separator;
    for (const Rule& part : schema.rules) {
      if (part.keyword == Keyword::plain_integer || (part.keyword == Keyword::type && shows_type)) continue;
      if (goes_without_saying(part)) continue;
      if (full()) break;
      text += std::exchange(separator, " with ");
      if (part.keyword == Keyword::members) {
        members(schema);
      } else if (part.keyword == Keyword::items) {
        items(schema);
      } else {
        rule(part);
      }
      if (part.keyword != Keyword::type) separator = " and ";
    }
    if (schema.nullable) text += " or null";
    open_.pop_back();
  }

  void rule(const Rule& rule) {
    using enum Keyword;
    const auto with_node = [&](std::string_view before, std::size_t index = 0) {
      text += before;
      node(*rule.nodes[index]);
    };
    switch (rule.keyword) {
      case ref:
        return with_node("");
      case all_of:
      case any_of:
      case one_of:
        text += rule.keyword == all_of   ? "all of ("
                : rule.keyword == any_of ? "any of ("
                                         : "exactly one of (";
        list(rule.nodes, "; ", [&](const Node* branch) { node(*branch); });
        text += ')';
        return;
      case negation:
        return with_node("anything but ");
      case conditional:
        with_node("if ");
        with_node(" then ", 1);
        if (!rule.nodes[2]->accepts_all()) with_node(" else ", 2);
        return;
      case contains:
        text += "at least " + counted(rule.count, "item", "items");
        if (rule.most != unbounded) text += fmt::format(" and at most {}", rule.most);
        return with_node(" matching ");
      case property_names:
        return with_node("property names matching ");
      case dependent_schema:
        return with_node(fmt::format("if {} is present, ", quoted_name(rule.value.key())));
      case unevaluated_properties:
        return with_node("other properties being ");
      case unevaluated_items:
        return with_node("other items being ");
      case enumeration:
        if (rule.names.size() + rule.others.size() != 1) text += "one of ";
        return list(rule.choices(), ", ", [&](json::Value choice) {
          if (choice.raw().size() > length_) {
            text += excerpt(choice.raw(), length_);
          } else {
            json::Writer(text).compact(choice);
          }
        });
      case required:
      case dependent_required:
        text += rule.names.size() == 1 ? "the property " : "the properties ";
        list(rule.names, ", ", [&](std::string_view name) { text += quoted_name(name); });
        if (rule.keyword == dependent_required) text += " whenever there is " + quoted_name(rule.value.key());
        return;
      default:
        text += simple(rule);
    }
  }

  void items(const Node& schema) {
    text += '[';
    list(schema.first_items, ", ", [&](const Node* item) { node(*item); });
    if (schema.other_items != nullptr && !schema.other_items->never) {
      if (!schema.first_items.empty()) text += ", ";
      node(*schema.other_items);
      text += ", ...";
    }
    text += ']';
  }

 private:
  bool full() const { return text.size() > length_; }

  template <class Range, class Write>
  void list(const Range& range, std::string_view separator, Write write) {
    bool first = true;
    for (const auto& element : range) {
      if (!std::exchange(first, false)) text += separator;
      if (full()) {
        text += "...";
        return;
      }
      write(element);
    }
  }

  void members(const Node& schema) {
    text += '{';
    list(schema.properties, ", ", [&](const Node::Property& property) {
      text += quoted_name(property.name) + ": ";
      node(*property.node);
    });
    const auto others = [&](const std::string& names, const Node& values) {
      text += fmt::format("{}{}: ", text.ends_with('{') ? "" : ", ", names);
      node(values);
    };
    for (const auto& [pattern, values] : schema.pattern_properties) {
      if (!full()) others(fmt::format("names matching /{}/", pattern->source()), *values);
    }
    if (schema.other_properties != nullptr && !schema.other_properties->never) {
      others("any name", *schema.other_properties);
    }
    // Bare braces would read as an order to leave the object empty.
    if (schema.other_properties == nullptr && text.ends_with('{')) text += "any name: any value";
    text += '}';
  }

  static std::string simple(const Rule& rule) {
    using enum Keyword;
    const std::string_view written = rule.value.raw();
    switch (rule.keyword) {
      case type:
        return type_names(static_cast<Types>(rule.count));
      case plain_integer:
        return "an integer written without a fraction or an exponent";
      case minimum:
        return fmt::format("a value of at least {}", written);
      case maximum:
        return fmt::format("a value of at most {}", written);
      case exclusive_minimum:
        return fmt::format("a value greater than {}", written);
      case exclusive_maximum:
        return fmt::format("a value less than {}", written);
      case multiple_of:
        return fmt::format("a multiple of {}", written);
      case min_length:
        return "at least " + counted(rule.count, "character", "characters");
      case max_length:
        return "at most " + counted(rule.count, "character", "characters");
      case pattern:
        return fmt::format("a match of the pattern {}", rule.value.str());
      case format:
        return fmt::format("the format {}{}{}", rule.value.str(), rule.format != nullptr ? ", such as " : "",
                           rule.format != nullptr ? rule.format->example : "");
      case min_items:
        return "at least " + counted(rule.count, "item", "items");
      case max_items:
        return "at most " + counted(rule.count, "item", "items");
      case unique_items:
        return "unique items";
      case min_properties:
        return "at least " + counted(rule.count, "property", "properties");
      case max_properties:
        return "at most " + counted(rule.count, "property", "properties");
      default:
        return {};
    }
  }

  std::size_t length_;
  Nodes open_;
};

}  // namespace

// Zod bounds every integer by 2^53, and says of every record that its names are strings.
bool goes_without_saying(const Rule& rule) {
  if (rule.keyword == Keyword::property_names) {
    const Node& names = *rule.nodes.front();
    return names.accepts_all() || (names.rules.size() == 1 && names.source["type"].str() == "string");
  }
  if (rule.keyword != Keyword::minimum && rule.keyword != Keyword::maximum) return false;
  return rule.value.raw() == (rule.keyword == Keyword::minimum ? "-9007199254740991" : "9007199254740991");
}

std::string expectation(const Rule& rule, std::size_t length) {
  Sketcher sketcher(length);
  sketcher.rule(rule);
  return excerpt(sketcher.text, 2 * length);
}

std::string sketch(const Node& node, std::size_t length) {
  Sketcher sketcher(length);
  sketcher.node(node);
  return excerpt(sketcher.text, 2 * length);
}

std::string sketch_of_items(const Node& array, std::size_t length) {
  Sketcher sketcher(length);
  sketcher.items(array);
  return excerpt(sketcher.text, 2 * length);
}

std::string type_names(Types set) {
  std::string names;
  for (const auto& type : types::split(set))
    names += fmt::format("{}{}", names.empty() ? "" : " or ", type.name);
  return names;
}

std::string describe(json::Value value) {
  if (value.is_object()) return "an object with " + counted(value.size(), "property", "properties");
  if (value.is_array()) return "an array of " + counted(value.size(), "item", "items");
  if (value.is_string()) return "the string " + quoted_name(value.str());
  return excerpt(value.raw(), 40);
}

std::string quoted_name(std::string_view name) { return json::quote(excerpt(name, 80)); }

}  // namespace backstop::schema
