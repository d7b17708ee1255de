#include <algorithm>
#include <unordered_set>

#include "schema/validation/validator.hpp"

namespace backstop::schema {
namespace {

bool has_member(json::Value object, std::string_view name) {
  return std::any_of(object.begin(), object.end(),
                     [&](json::Value member) { return same_name(member.key(), name); });
}

// Rounding keeps order, so only a tie between doubles needs the exact decimals.
std::strong_ordering compare_with_bound(json::Value value, const Rule& rule) {
  const double rounded = value.number().value_or(rule.bound);
  if (rounded < rule.bound) return std::strong_ordering::less;
  if (rounded > rule.bound) return std::strong_ordering::greater;
  return Decimal(value.raw()) <=> Decimal(rule.value.raw());
}

bool number_holds(const Rule& rule, json::Value value) {
  if (rule.keyword == Keyword::plain_integer) return is_written_as_integer(value);
  if (rule.keyword == Keyword::multiple_of)
    return Decimal(value.raw()).is_multiple_of(Decimal(rule.value.raw()));
  const std::strong_ordering order = compare_with_bound(value, rule);
  if (rule.keyword == Keyword::minimum) return std::is_gteq(order);
  if (rule.keyword == Keyword::maximum) return std::is_lteq(order);
  return rule.keyword == Keyword::exclusive_minimum ? std::is_gt(order) : std::is_lt(order);
}

// Models write properties in the schema's order, so the next one is tried before any search.
bool members_hold(const Node& node, json::Value object, Run& run) {
  auto next = node.properties.begin();
  return std::all_of(object.begin(), object.end(), [&](json::Value member) {
    if (node.pattern_properties.empty() && next != node.properties.end() &&
        same_name(next->name, member.key())) {
      return run.accepts(*(next++)->node, member);
    }
    return for_each_schema_of(node, member.key(), run.budget,
                              [&](const Node& schema) { return run.accepts(schema, member); });
  });
}

bool has_in_order(json::Value object, const std::vector<std::string_view>& names) {
  auto next = names.begin();
  for (const json::Value member : object) {
    if (next != names.end() && same_name(*next, member.key())) ++next;
  }
  return next == names.end();
}

bool string_holds(const Rule& rule, std::string_view text, Budget& budget) {
  if (rule.keyword == Keyword::pattern) return rule.pattern->found_in(text, budget);
  if (!budget.spend(text.size())) return false;
  if (rule.keyword == Keyword::format) return rule.format == nullptr || rule.format->accepts(text);
  if (rule.keyword == Keyword::min_length) return character_count(text) >= rule.count;
  return text.size() <= rule.count || character_count(text) <= rule.count;
}

bool all_accepted(const Node& node, const std::vector<json::Value>& values, Run& run) {
  return std::ranges::all_of(values, [&](json::Value value) { return run.accepts(node, value); });
}

std::size_t cost_of_comparing(json::Value value) {
  return value.raw().size() + Budget::subschema_cost * value.node()->span;
}

bool array_holds(const Node& node, const Rule& rule, json::Value array, Run& run) {
  if (rule.keyword == Keyword::unique_items) {
    return run.budget.spend(cost_of_comparing(array)) && !repeated_item(array);
  }
  if (rule.keyword == Keyword::unevaluated_items) {
    return all_accepted(*rule.nodes[0], run.unevaluated(node, array), run);
  }
  if (rule.keyword == Keyword::contains) {
    const auto found = static_cast<std::uint64_t>(std::count_if(
        array.begin(), array.end(), [&](json::Value item) { return run.accepts(*rule.nodes[0], item); }));
    return found >= rule.count && found <= rule.most;
  }
  std::size_t index = 0;
  return std::all_of(array.begin(), array.end(), [&](json::Value item) {
    const Node* schema = node.item(index++);
    return schema == nullptr || run.accepts(*schema, item);
  });
}

bool object_holds(const Node& node, const Rule& rule, json::Value object, Run& run) {
  switch (rule.keyword) {
    case Keyword::members:
      return members_hold(node, object, run);
    case Keyword::dependent_required:
      if (!has_member(object, rule.value.key())) return true;
      [[fallthrough]];
    case Keyword::required:
      return run.budget.spend(Budget::member_cost * rule.names.size()) && missing_names(rule, object).empty();
    case Keyword::dependent_schema:
      return !has_member(object, rule.value.key()) || run.accepts(*rule.nodes[0], object);
    case Keyword::property_names:
      return std::all_of(object.begin(), object.end(),
                         [&](json::Value member) { return run.accepts_name(*rule.nodes[0], member.key()); });
    default:
      return all_accepted(*rule.nodes[0], run.unevaluated(node, object), run);
  }
}

// The schemas that apply to `value` itself through `rule`, and whose findings count.
Nodes applied_by(const Rule& rule, json::Value value, Run& run) {
  Nodes applied;
  if (rule.keyword == Keyword::conditional) {
    if (run.accepts(*rule.nodes[0], value)) return {rule.nodes[0], rule.nodes[1]};
    return {rule.nodes[2]};
  }
  if (!applies_in_place(rule.keyword) || rule.keyword == Keyword::negation) return applied;
  if (rule.keyword == Keyword::dependent_schema && !value[rule.value.key()].exists()) return applied;
  const bool optional = rule.keyword == Keyword::any_of || rule.keyword == Keyword::one_of;
  for (const Node* branch : rule.nodes) {
    if (!optional || run.accepts(*branch, value)) applied.push_back(branch);
  }
  return applied;
}

}  // namespace

bool holds(const Node& node, const Rule& rule, json::Value value, Run& run) {
  if (!run.budget.spend(Budget::member_cost * (1 + value.size()))) return false;
  switch (subject_of(rule.keyword)) {
    case types::number:
      return !value.is_number() || (run.budget.spend(8 * value.raw().size()) && number_holds(rule, value));
    case types::string:
      return !value.is_string() || string_holds(rule, value.str(), run.budget);
    case types::array:
      return !value.is_array() || array_holds(node, rule, value, run);
    case types::object:
      return !value.is_object() || object_holds(node, rule, value, run);
    default:
      if ((rule.count & types::of(value)) == 0) return false;
      return (value.size() == 0 || run.budget.spend(cost_of_comparing(value))) && rule.allows(value);
  }
}

std::vector<json::Value> Run::unevaluated(const Node& node, json::Value value) {
  const Keyword catch_all = value.is_array() ? Keyword::unevaluated_items : Keyword::unevaluated_properties;
  std::vector<std::pair<std::size_t, json::Value>> left;
  for (const json::Value part : value) left.emplace_back(left.size(), part);

  std::unordered_set<const Node*> seen;
  for (Nodes pending{&node}; !pending.empty() && !left.empty();) {
    const Node& next = *pending.back();
    pending.pop_back();
    if (!seen.insert(&next).second) continue;
    if (!budget.spend(Budget::subschema_cost + Budget::member_cost * (left.size() + next.rules.size())))
      break;
    if (&next != &node && next.rule(catch_all) != nullptr) return {};
    const Rule* contains = next.rule(Keyword::contains);
    std::erase_if(left, [&](const auto& part) {
      if (value.is_object()) {
        return !for_each_schema_of(next, part.second.key(), budget, [](const Node&) { return false; });
      }
      return next.item(part.first) != nullptr ||
             (contains != nullptr && accepts(*contains->nodes[0], part.second));
    });
    for (const Rule& rule : next.rules) {
      const Nodes applied = applied_by(rule, value, *this);
      pending.insert(pending.end(), applied.begin(), applied.end());
    }
  }
  std::vector<json::Value> parts;
  parts.reserve(left.size());
  for (const auto& part : left) parts.push_back(part.second);
  return parts;
}

std::vector<std::string_view> missing_names(const Rule& rule, json::Value object) {
  std::vector<std::string_view> missing;
  if (has_in_order(object, rule.names)) return missing;
  const bool few = rule.names.size() <= 16 || object.size() <= 16;
  std::unordered_set<std::string_view> present;
  if (!few) {
    for (const json::Value member : object) present.insert(member.key());
  }
  for (const std::string_view name : rule.names) {
    if (few ? !has_member(object, name) : !present.contains(name)) missing.push_back(name);
  }
  return missing;
}

std::size_t character_count(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80; }));
}

std::optional<std::pair<std::size_t, std::size_t>> repeated_item(json::Value array) {
  std::unordered_map<std::string, std::size_t> positions;
  for (const json::Value item : array) {
    const std::size_t position = positions.size();
    const auto [first, is_new] = positions.emplace(canonical(item), position);
    if (!is_new) return std::pair(first->second, position);
  }
  return std::nullopt;
}

}  // namespace backstop::schema
