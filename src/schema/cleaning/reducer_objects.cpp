#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "backstop/core/text.hpp"
#include "schema/cleaning/reducer.hpp"
#include "schema/validation/wording.hpp"

namespace backstop::schema {

// Every property that an object's schemas mention. Once the object is closed, the model can write no other.
struct Reducer::PropertyList {
  struct Entry {
    bool required = false;
    bool declared = false;  // by a schema that always applies
    Nodes alternatives;     // from schemas that apply only sometimes
  };
  std::vector<std::string_view> order;
  std::unordered_map<std::string_view, Entry> entries;
  bool any_declared = false;
  bool closed = false;
  Nodes others;              // what further properties must all satisfy
  Nodes other_alternatives;  // and what they may be instead
  std::uint64_t least_count = 0;
  bool weighs_presence = false;

  Entry& operator[](std::string_view name) {
    const auto [entry, is_new] = entries.try_emplace(name);
    if (is_new) order.push_back(name);
    return entry->second;
  }

  void take(const Node& node, bool always) {
    any_declared = any_declared || !node.properties.empty();
    for (const auto& [name, schema] : node.properties) {
      Entry& entry = (*this)[name];
      entry.declared = entry.declared || always;
      if (!always) entry.alternatives.push_back(schema);
    }
    for (const auto& pattern : node.pattern_properties) other_alternatives.push_back(pattern.node);
    const Rule* unevaluated = node.rule(Keyword::unevaluated_properties);
    const Node* further = node.other_properties;
    if (further == nullptr && unevaluated != nullptr) further = unevaluated->nodes[0];
    if (further == nullptr) return;
    if (further->never) {
      closed = closed || always;
    } else {
      (always ? others : other_alternatives).push_back(further);
    }
  }

  void take_names(const Node& node, bool always) {
    for (const Rule& rule : node.rules) {
      weighs_presence = weighs_presence || rule.keyword == Keyword::max_properties ||
                        rule.keyword == Keyword::dependent_required ||
                        (rule.keyword >= Keyword::any_of && rule.keyword <= Keyword::dependent_schema);
      if (rule.keyword == Keyword::min_properties) least_count = std::max(least_count, rule.count);
      if (rule.keyword != Keyword::required && rule.keyword != Keyword::dependent_required) continue;
      for (const std::string_view name : rule.names) {
        Entry& entry = (*this)[name];
        entry.required = entry.required || (always && rule.keyword == Keyword::required);
      }
    }
  }

  // Whether `names` enumerates only names that are listed, as in Zod's record over an enum.
  bool has_all(const Node& names) const {
    return std::ranges::any_of(conjuncts({&names}), [&](const Node* part) {
      const Rule* choices = part->rule(Keyword::enumeration);
      return choices != nullptr && std::ranges::all_of(choices->names, [&](std::string_view name) {
               return entries.contains(name);
             });
    });
  }
};

// `nodes`, and after them every schema that they may apply to the same value.
Nodes Reducer::with_branches(Nodes nodes, const Demand& demand) {
  std::unordered_set<const Node*> seen(nodes.begin(), nodes.end());
  for (std::size_t i = 0; i < nodes.size() && spend(4); ++i) {
    for (const Rule& rule : nodes[i]->rules) {
      if (demand.is_split(rule)) continue;
      spend(rule.names.size() + rule.nodes.size());
      if (!applies_in_place(rule.keyword) || rule.keyword == Keyword::negation) continue;
      for (std::size_t branch = rule.keyword == Keyword::conditional ? 1 : 0; branch < rule.nodes.size();
           ++branch) {
        if (seen.insert(rule.nodes[branch]).second) nodes.push_back(rule.nodes[branch]);
      }
    }
  }
  return nodes;
}

// The refinements that may name a property which `parts` do not. The others would only stop shapes from being
// shared.
Nodes Reducer::worth_offering(const Nodes& refinements, const Nodes& parts) {
  if (refinements.empty() || !spend(0)) return {};
  Nodes kept = conjuncts(refinements);
  if (!spend(kept.size() * parts.size())) return {};
  std::erase_if(kept, [&](const Node* node) {
    const bool leads_to_names = std::ranges::any_of(node->rules, [](const Rule& rule) {
      return rule.keyword != Keyword::ref && rule.keyword != Keyword::all_of &&
             (rule.keyword >= Keyword::required || rule.keyword == Keyword::contains);
    });
    return !leads_to_names || std::ranges::any_of(parts, [&](const Node* part) {
      return part == node || part->source.raw() == node->source.raw();
    });
  });
  return kept;
}

Reducer::PropertyList Reducer::list_properties(const Demand& demand) {
  PropertyList list;
  const Nodes nodes = with_branches(demand.parts, demand);
  for (std::size_t i = 0; i < nodes.size() && spend(4 * nodes[i]->properties.size()); ++i)
    list.take(*nodes[i], i < demand.parts.size());
  for (std::size_t i = 0; i < nodes.size() && spend(0); ++i)
    list.take_names(*nodes[i], i < demand.parts.size());
  for (const Node* node : with_branches(demand.refinements, demand)) {
    if (!spend(4 * node->properties.size())) break;
    for (const auto& [name, schema] : node->properties) list[name].alternatives.push_back(schema);
    list.take_names(*node, false);
  }
  for (const Node* part : demand.parts) {
    const Rule* names = part->rule(Keyword::property_names);
    if (names == nullptr || !spend(names->value.raw().size()) || !list.has_all(*names->nodes[0])) continue;
    list.closed = true;
    list.other_alternatives.clear();
  }
  return list;
}

// {"__absent__": true}, for a property that must be written and whose null means null.
Slot Reducer::absence_mark() {
  if (absence_mark_ == nullptr) {
    static constexpr json::Node yes = json::Node::of(json::Type::boolean, "true");
    Shape& flag = add_scalar(types::boolean);
    flag.choices = {json::Value(&yes)};
    Shape& mark = form_.add(Shape::Kind::object);
    mark.type = types::split(types::object).front();
    mark.name = "Absent";
    mark.members = {{.name = absence_key, .slot = {&flag}, .required = true}};
    mark.members_by_name = {0};
    mark.closed = true;
    mark.annotations.say("Write this to leave the property out. That differs from null, which is a value.");
    absence_mark_ = &mark;
  }
  return {absence_mark_};
}

void Reducer::add_member(Shape& shape, const Demand& demand, const PropertyList& list,
                         std::string_view name) {
  if (!spend(name.size() + demand.parts.size())) return;
  const PropertyList::Entry& entry = list.entries.at(name);
  Nodes schemas;
  for (const Node* part : demand.parts) {
    for_each_schema_of(*part, name, run_.budget, [&](const Node& schema) {
      schemas.push_back(&schema);
      return true;
    });
  }
  const std::string step = "." + excerpt(name, 60);
  Member member{.name = name, .required = entry.required};
  const bool declared = entry.declared && !std::ranges::all_of(schemas, &Node::accepts_all);
  bool may_be_null = false;
  std::vector<Slot> slots;
  const auto offer = [&](const Nodes& roots, const Nodes& refinements) {
    slots.push_back(slot_for(roots, step, refinements));
    may_be_null = may_be_null || (!entry.required && accepts_null(roots));
  };
  if (declared || entry.alternatives.empty()) {
    offer(schemas, entry.alternatives);
  } else {
    std::unordered_set<std::string_view> offered;
    for (const Node* alternative : entry.alternatives) {
      if (!offered.insert(alternative->source.raw()).second) continue;
      schemas.push_back(alternative);
      offer(schemas, {});
      schemas.pop_back();
    }
  }
  member.slot = any_of(std::move(slots));
  if (member.slot.shape->kind == Shape::Kind::never) return;

  if (!member.required && !abilities_.all_required && ++optional_ > abilities_.most_optional) {
    Shape& holder = form_.add(Shape::Kind::at_most_one);
    holder.annotations.say("A list of one value, or empty to leave this property out.");
    holder.parts.push_back(std::exchange(member.slot, {&holder}));
    member.required = member.drops_empty = true;
    note(fmt::format("the optional {} is sent as a list of at most one", quoted_name(name)));
  } else if (!member.required && abilities_.all_required) {
    member.required = member.nullable = true;
    // In JSON text, the value null is the string "null".
    member.drops_null = !may_be_null || member.slot.shape->kind == Shape::Kind::json_text;
    if (!member.drops_null) member.absence = absence_mark();
    note(fmt::format("the optional {} is sent as required or {}", quoted_name(name),
                     member.drops_null ? "null" : "marked absent"));
  }
  shape.members.push_back(std::move(member));
}

void Reducer::fill_object(Shape& shape, const Demand& demand) {
  const PropertyList list = list_properties(demand);
  const bool names_others = (!list.closed && !list.others.empty()) || !list.other_alternatives.empty();
  // The parameters of a tool that lists none are empty; any other such object is free-form.
  const bool takes_nothing = use_ == Use::tool && depth_ == 1 && list.order.empty() && !names_others;
  const bool open =
      !list.closed && !takes_nothing && (!list.any_declared || list.least_count > list.order.size());
  const bool others_are_free =
      list.other_alternatives.empty() && std::ranges::all_of(list.others, &Node::accepts_all);
  if (open && !list.any_declared && others_are_free && !abilities_.open_values) {
    return fill_free(shape, demand.roots, "it is a free-form object");
  }

  shape.weighs_presence = list.weighs_presence;
  for (const std::string_view name : list.order) add_member(shape, demand, list, name);
  if (open || names_others) {
    std::vector<Slot> values;
    for (const Node* alternative : list.other_alternatives) values.push_back(slot_for({alternative}, ".*"));
    if (!list.closed && (!list.others.empty() || values.empty()))
      values.push_back(slot_for(list.others, ".*"));
    shape.others = any_of(std::move(values));
    if (shape.others.shape->kind == Shape::Kind::never) shape.others = {};
  }
  shape.closed = shape.others.shape == nullptr && (list.closed || !abilities_.open_values);
  if (shape.closed && !list.closed && !abilities_.typed) note("closed to further properties");
  for (const Node* part : demand.parts) {
    for (const auto& [pattern, schema] : part->pattern_properties) {
      if (!spend(120 + pattern->source().size())) break;
      shape.annotations.say(
          fmt::format("Keys that match /{}/ take: {}.", pattern->source(), sketch(*schema, 100)));
    }
    if (!part->pattern_properties.empty()) note("patternProperties moved to the description");
  }

  shape.members_by_name.resize(shape.members.size());
  if (abilities_.typed && shape.members.empty() && shape.others.shape == nullptr) {
    Shape& flag = add_scalar(types::boolean);
    flag.annotations.say("Leave this out.");
    shape.members = {{.name = "unused", .slot = {&flag}, .placeholder = true}};
    shape.members_by_name.resize(1);
    note("an empty object got a placeholder property");
  }
  std::iota(shape.members_by_name.begin(), shape.members_by_name.end(), 0);
  std::ranges::sort(shape.members_by_name, {}, [&](std::size_t i) { return shape.members[i].name; });

  if (shape.others.shape != nullptr && !abilities_.open_values) {
    shape.bare_pairs = shape.members.empty();
    shape.pairs_name = shape.bare_pairs ? "entries" : "other_properties";
    while (shape.member(shape.pairs_name) != nullptr) shape.pairs_name += '_';
    note(shape.bare_pairs ? "a map is sent as a list of keys and values"
                          : "further properties are sent as a list of keys and values");
  }
}

}  // namespace backstop::schema
