#include <fmt/format.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <limits>

#include "backstop/core/text.hpp"
#include "schema/graph/graph.hpp"
#include "schema/graph/references.hpp"

namespace backstop::schema {
namespace {

class Lowering {
 public:
  explicit Lowering(json::Value root) : references_(root) { node_for(root); }

  Graph run() && {
    // A work list, since a chain of references can be far deeper than the stack. It grows as it is read.
    for (std::size_t next = 0; next != graph_.nodes.size();) read(graph_.nodes[next++]);
    return std::move(graph_);
  }

 private:
  struct Reader {
    std::string_view name;
    void (Lowering::*read)(Keyword, json::Value);
    Keyword keyword;
    Draft first = Draft::v4;
    Draft last = Draft::unnamed;
  };
  static const Reader* reader_for(std::string_view name);

  Node* node_for(json::Value source) {
    Node*& node = nodes_[source.node()];
    if (node == nullptr)
      node = &graph_.nodes.emplace_back(Node{.source = source, .index = graph_.nodes.size()});
    return node;
  }

  void read(Node& node) {
    node_ = &node;
    const json::Value source = node.source;
    count_work(300 * (1 + source.size()));
    node.never = source.is_false();
    if (!source.is_object()) {
      if (source && !source.is_bool()) {
        graph_.give_up(node, source, "is not a schema; write an object, true or false");
      }
      return;
    }
    draft_ = references_.draft_at(source);
    node.nullable = source["nullable"].is_true();
    const bool only_ref = draft_ <= Draft::v7 && source["$ref"].is_string();
    // Of a repeated keyword the last counts.
    boost::container::small_vector<std::pair<const Reader*, json::Value>, 8> keywords;
    for (const json::Value member : source) {
      const Reader* reader = reader_for(member.key());
      if (reader == nullptr || (only_ref && reader->name != "$ref")) continue;
      if (draft_ < reader->first || (draft_ > reader->last && draft_ != Draft::unnamed)) continue;
      const auto earlier = std::ranges::find(keywords, reader, [](const auto& each) { return each.first; });
      if (earlier != keywords.end()) keywords.erase(earlier);
      // Serializers write null for a keyword that is not set.
      if (member || reader->name == "const") keywords.emplace_back(reader, member);
    }
    node.rules.reserve(keywords.size());
    for (const auto& [reader, member] : keywords) (this->*reader->read)(reader->keyword, member);
    if (lost_pattern_ == &node) node.other_properties = nullptr;
    if (negates_everything(node)) {
      node.never = true;
      node.rules.clear();
    }
    // Cheap checks come first.
    std::ranges::sort(node.rules, {},
                      [](const Rule& rule) { return std::pair(rule.keyword, rule.value.node()); });
  }

  // {"not": {}} is how Zod writes `false`, for never and undefined.
  static bool negates_everything(const Node& node) {
    return !node.nullable && std::ranges::any_of(node.rules, [](const Rule& rule) {
      return rule.keyword == Keyword::negation && !rule.value.is_false() && rule.value.size() == 0;
    });
  }

  Rule& add(Keyword keyword, json::Value value) {
    return node_->rules.emplace_back(Rule{.keyword = keyword, .value = value});
  }
  void add_once(Keyword keyword, json::Value value) {
    if (std::ranges::find(node_->rules, keyword, &Rule::keyword) == node_->rules.end()) add(keyword, value);
  }
  bool expect(bool holds, json::Value value, std::string_view what) {
    if (!holds) graph_.give_up(*node_, value, fmt::format("is {}; write {}", excerpt(value.raw(), 40), what));
    return holds;
  }
  bool expect_schema(json::Value value) {
    return expect(value.is_object() || value.is_bool(), value, "a schema");
  }
  json::Value sibling(std::string_view name) const { return node_->source[name]; }

  void read_type(Keyword keyword, json::Value value) {
    Types set = 0;
    bool known = true;
    const auto take = [&](json::Value name) {
      const std::string lower = name.is_null() ? "null" : to_lower(name.str());
      const auto* found = std::ranges::find(types::named, lower, &types::Named::name);
      known = known && (found != types::named.end() || lower == "any");
      set |= found == types::named.end() ? types::all : found->set;
    };
    if (!value.is_array()) take(value);
    for (const json::Value name : value) take(name);
    if (!expect(known && set != 0, value, "string, number, integer, boolean, object, array or null")) return;
    add(keyword, value).count = set;
    if (draft_ == Draft::v4 && (set & types::number) == types::integer) add(Keyword::plain_integer, value);
  }

  void read_enumeration(Keyword keyword, json::Value value) {
    if (!expect(value.key() == "const" || value.is_array(), value, "an array")) return;
    Rule& rule = add(keyword, value);
    for (const json::Value choice : rule.choices()) {
      count_work(300);
      rule.count |= types::of(choice);
      if (choice.is_string()) {
        rule.names.push_back(choice.str());
      } else {
        rule.others.push_back(canonical(choice));
      }
    }
    std::ranges::sort(rule.names);
    std::ranges::sort(rule.others);
  }

  void read_bound(Keyword keyword, json::Value value) {
    // In draft 4 and OpenAPI 3.0, exclusiveMinimum is a flag on minimum.
    if (value.is_bool() && keyword >= Keyword::exclusive_minimum) return;
    if (!expect(value.is_number(), value, "a number")) return;
    if (keyword == Keyword::minimum && sibling("exclusiveMinimum").is_true())
      keyword = Keyword::exclusive_minimum;
    if (keyword == Keyword::maximum && sibling("exclusiveMaximum").is_true())
      keyword = Keyword::exclusive_maximum;
    add(keyword, value).bound = value.number().value_or(std::numeric_limits<double>::quiet_NaN());
  }

  void read_divisor(Keyword keyword, json::Value value) {
    const Decimal divisor = value.is_number() ? Decimal(value.raw()) : Decimal();
    if (expect(divisor > Decimal() && divisor.significant_digits() <= Decimal::longest_divisor, value,
               "a positive number of at most 36 digits")) {
      add(keyword, value);
    }
  }

  std::optional<std::uint64_t> count_in(json::Value value) {
    if (!expect(is_integer(value) && Decimal(value.raw()) >= Decimal(), value, "a whole number, 0 or more")) {
      return std::nullopt;
    }
    return static_cast<std::uint64_t>(value.integer().value_or(INT64_MAX));
  }

  void read_count(Keyword keyword, json::Value value) {
    if (const auto count = count_in(value)) add(keyword, value).count = *count;
  }

  const Pattern* pattern_for(std::string_view source, json::Value keyword) {
    const Pattern*& known = patterns_[source];
    if (known != nullptr) return known;
    constexpr std::size_t most_pattern_bytes = 4 * 1024 * 1024;
    Result<Pattern> pattern = pattern_bytes_ < most_pattern_bytes
                                  ? Pattern::compile(source)
                                  : Error{"the schema has too many large ones"};
    if (pattern) {
      pattern_bytes_ += pattern->bytes();
      count_work(20 * pattern->bytes());
      return known = &graph_.patterns.emplace_back(std::move(*pattern));
    }
    graph_.give_up(*node_, keyword,
                   fmt::format("holds a regular expression that cannot be run ({}); correct or remove it",
                               pattern.error().message));
    return nullptr;
  }

  void read_pattern(Keyword keyword, json::Value value) {
    if (!expect(value.is_string(), value, "a string")) return;
    if (const Pattern* pattern = pattern_for(value.str(), value)) add(keyword, value).pattern = pattern;
  }

  void read_format(Keyword keyword, json::Value value) {
    if (value.is_string()) add(keyword, value).format = asserted_format(value.str());
  }

  void read_flag(Keyword keyword, json::Value value) {
    if (expect(value.is_bool(), value, "true or false") && value.is_true()) add(keyword, value);
  }

  static bool is_name_list(json::Value value) {
    return value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&json::Value::is_string));
  }
  void add_names(Keyword keyword, json::Value list) {
    Rule& rule = add(keyword, list);
    for (const json::Value name : list) rule.names.push_back(name.str());
  }

  void read_required(Keyword keyword, json::Value value) {
    if (value.is_bool()) return;  // draft 3's flag, which read_properties has seen
    if (expect(is_name_list(value), value, "an array of names") && value.size() > 0)
      add_names(keyword, value);
  }

  // The rule's value is the member, whose key names the property that sets the rule off.
  void read_dependencies(Keyword /*keyword*/, json::Value value) {
    if (!expect(value.is_object(), value, "an object")) return;
    for (const json::Value member : value) {
      if (is_name_list(member)) {
        add_names(Keyword::dependent_required, member);
      } else if (expect(member.is_object() || member.is_bool(), value,
                        "a list of names or a schema for each")) {
        add(Keyword::dependent_schema, member).nodes = {node_for(member)};
      }
    }
  }

  void read_properties(Keyword keyword, json::Value value) {
    // PHP writes an empty object as [].
    if (!expect(value.is_object() || (value.is_array() && value.size() == 0), value, "an object")) return;
    add_once(keyword, value);
    boost::unordered_flat_map<std::string_view, Node*, std::hash<std::string_view>> index(value.size());
    node_->properties.reserve(value.size());
    std::vector<std::string_view> flagged;
    for (const json::Value member : value) {
      if (!expect(member.is_object() || member.is_bool(), value, "a schema for each property")) {
        index[member.key()] = anything();
      } else {
        index[member.key()] = node_for(member);
      }
      if (node_->properties.size() < index.size()) node_->properties.push_back({member.key(), nullptr});
      if (member["required"].is_true()) flagged.push_back(member.key());
    }
    for (Node::Property& property : node_->properties) property.node = index[property.name];
    if (index.size() > 16) {
      node_->sorted_properties = node_->properties;
      std::ranges::sort(node_->sorted_properties, {}, &Node::Property::name);
    }
    if (!flagged.empty()) add(Keyword::required, value).names = std::move(flagged);
  }

  void read_pattern_properties(Keyword keyword, json::Value value) {
    if (!expect(value.is_object(), value, "an object")) return;
    add_once(keyword, value);
    for (const json::Value member : value) {
      const Pattern* pattern = pattern_for(member.key(), value);
      if (pattern != nullptr && expect(member.is_object() || member.is_bool(), value, "a schema for each")) {
        node_->pattern_properties.push_back({pattern, node_for(member)});
      } else {
        lost_pattern_ = node_;  // which properties are "additional" is no longer known
      }
    }
  }

  void read_other_properties(Keyword keyword, json::Value value) {
    if (!expect_schema(value)) return;
    add_once(keyword, value);
    node_->other_properties = node_for(value);
  }

  bool take_list(json::Value list, std::vector<Node*>& nodes) {
    const auto is_schema = [](json::Value item) { return item.is_object() || item.is_bool(); };
    if (!expect(list.is_array() && std::all_of(list.begin(), list.end(), is_schema), list,
                "a list of schemas")) {
      return false;
    }
    for (const json::Value item : list) nodes.push_back(node_for(item));
    return true;
  }

  void read_items(Keyword keyword, json::Value value) {
    add_once(keyword, value);
    if (value.key() == "items" && !value.is_array()) {
      if (expect_schema(value)) node_->other_items = node_for(value);
      return;
    }
    node_->first_items.clear();
    const json::Value others = sibling("additionalItems");
    if (take_list(value, node_->first_items) && value.key() == "items" && others && expect_schema(others)) {
      node_->other_items = node_for(others);
    }
  }

  void read_contains(Keyword keyword, json::Value value) {
    if (!expect_schema(value)) return;
    const auto bound = [&](std::string_view name, std::uint64_t otherwise) {
      return draft_ >= Draft::v2019 && sibling(name) ? count_in(sibling(name)).value_or(otherwise)
                                                     : otherwise;
    };
    Rule& rule = add(keyword, value);
    rule.nodes = {node_for(value)};
    rule.count = bound("minContains", 1);
    rule.most = bound("maxContains", unbounded);
  }

  void read_one(Keyword keyword, json::Value value) {
    if (expect_schema(value)) add(keyword, value).nodes = {node_for(value)};
  }

  void read_list(Keyword keyword, json::Value value) {
    std::vector<Node*> nodes;
    if (take_list(value, nodes) && !nodes.empty()) add(keyword, value).nodes = std::move(nodes);
  }

  void read_conditional(Keyword keyword, json::Value value) {
    if (!expect_schema(value)) return;
    const auto branch = [&](json::Value schema) {
      return schema && expect_schema(schema) ? node_for(schema) : anything();
    };
    add(keyword, value).nodes = {node_for(value), branch(sibling("then")), branch(sibling("else"))};
  }

  void read_reference(Keyword keyword, json::Value value) {
    if (!expect(value.is_string(), value, "a string")) return;
    const auto target = references_.target_of(value);
    if (!target) {
      graph_.give_up(*node_, value,
                     fmt::format("({}) {}", excerpt(value.str(), 100), target.error().message));
      return;
    }
    Node* node = node_for(*target);
    node->shared = true;
    add(keyword, value).nodes = {node};
  }

  Node* anything() { return node_for(json::Value()); }

  Graph graph_;
  References references_;
  boost::unordered_flat_map<const json::Node*, Node*> nodes_;
  std::unordered_map<std::string_view, const Pattern*> patterns_;
  Node* node_ = nullptr;  // the one being read
  const Node* lost_pattern_ = nullptr;
  std::size_t pattern_bytes_ = 0;
  Draft draft_ = Draft::unnamed;
};

const Lowering::Reader* Lowering::reader_for(std::string_view name) {
  using K = Keyword;
  using L = Lowering;
  static constexpr auto readers = std::to_array<Reader>({
      {"type", &L::read_type, K::type},
      {"properties", &L::read_properties, K::members},
      {"required", &L::read_required, K::required},
      {"additionalProperties", &L::read_other_properties, K::members},
      {"items", &L::read_items, K::items},
      {"enum", &L::read_enumeration, K::enumeration},
      {"const", &L::read_enumeration, K::enumeration, Draft::v6},
      {"$ref", &L::read_reference, K::ref},
      {"$dynamicRef", &L::read_reference, K::ref, Draft::v2020},
      {"$recursiveRef", &L::read_reference, K::ref, Draft::v2019, Draft::v2019},
      {"allOf", &L::read_list, K::all_of},
      {"anyOf", &L::read_list, K::any_of},
      {"oneOf", &L::read_list, K::one_of},
      {"not", &L::read_one, K::negation},
      {"if", &L::read_conditional, K::conditional, Draft::v7},
      {"minimum", &L::read_bound, K::minimum},
      {"maximum", &L::read_bound, K::maximum},
      {"exclusiveMinimum", &L::read_bound, K::exclusive_minimum},
      {"exclusiveMaximum", &L::read_bound, K::exclusive_maximum},
      {"multipleOf", &L::read_divisor, K::multiple_of},
      {"minLength", &L::read_count, K::min_length},
      {"maxLength", &L::read_count, K::max_length},
      {"pattern", &L::read_pattern, K::pattern},
      {"format", &L::read_format, K::format},
      {"prefixItems", &L::read_items, K::items, Draft::v2020},
      {"minItems", &L::read_count, K::min_items},
      {"maxItems", &L::read_count, K::max_items},
      {"uniqueItems", &L::read_flag, K::unique_items},
      {"contains", &L::read_contains, K::contains, Draft::v6},
      {"unevaluatedItems", &L::read_one, K::unevaluated_items, Draft::v2019},
      {"patternProperties", &L::read_pattern_properties, K::members},
      {"minProperties", &L::read_count, K::min_properties},
      {"maxProperties", &L::read_count, K::max_properties},
      {"propertyNames", &L::read_one, K::property_names, Draft::v6},
      {"dependencies", &L::read_dependencies, K::dependent_schema, Draft::v4, Draft::v7},
      {"dependentRequired", &L::read_dependencies, K::dependent_required, Draft::v2019},
      {"dependentSchemas", &L::read_dependencies, K::dependent_schema, Draft::v2019},
      {"unevaluatedProperties", &L::read_one, K::unevaluated_properties, Draft::v2019},
  });
  const auto* found = std::ranges::find(readers, name, &Reader::name);
  return found == readers.end() ? nullptr : found;
}

}  // namespace

Graph lower(json::Value root) {
  Graph graph = Lowering(root).run();
  make_sound(graph);
  return graph;
}

}  // namespace backstop::schema
