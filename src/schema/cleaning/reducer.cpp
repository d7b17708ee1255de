#include "schema/cleaning/reducer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"
#include "schema/compiled.hpp"
#include "schema/validation/wording.hpp"

namespace backstop::schema {
namespace {

using Kind = Shape::Kind;

std::string brief_json(json::Value value) { return excerpt(compact(value), 300); }

std::vector<const Rule*> enumerations_in(const Nodes& parts) {
  std::vector<const Rule*> found;
  for (const Node* part : parts) {
    for (const Rule& rule : part->rules) {
      if (rule.keyword == Keyword::enumeration) found.push_back(&rule);
    }
  }
  return found;
}

}  // namespace

bool Reducer::Demand::is_split(const Rule& rule) const {
  return std::ranges::find(split, &rule) != split.end();
}

bool Reducer::Demand::constrains(const Node& part) const {
  return part.never || part.nullable || std::ranges::any_of(part.rules, [&](const Rule& rule) {
           return rule.keyword != Keyword::ref && rule.keyword != Keyword::all_of && !is_split(rule);
         });
}

Reducer::Reducer(const Graph& graph, const Validator& validator, const Abilities& abilities, Use use,
                 Effort effort)
    : graph_(graph),
      abilities_(abilities),
      use_(use),
      effort_(effort),
      run_(validator, graph.root().source),
      size_limit_(64 * 1024 + 3 * graph.root().source.raw().size()) {}

std::optional<Form> Reducer::run() && {
  if (effort_.depth == 0) {
    form_.root = {&form_.add(Kind::any)};
    fill_free(*form_.root.shape, {&graph_.root()}, "it is too large");
  } else {
    form_.root = slot_for({&graph_.root()}, "");
    if (!spend(0)) return std::nullopt;
  }
  if (!finish(form_, abilities_, use_)) return std::nullopt;
  return std::move(form_);
}

Slot Reducer::slot_for(const Nodes& roots, std::string_view step, const Nodes& refinements) {
  const std::size_t length = path_.size();
  path_ += step;
  Demand demand{.roots = roots, .parts = spend(0) ? conjuncts(roots) : Nodes()};
  demand.refinements = worth_offering(refinements, demand.parts);
  Slot slot = slot_for(demand);
  path_.resize(length);
  return slot;
}

Slot Reducer::slot_for(const Demand& demand) {
  if (!spend(24 + 4 * (demand.parts.size() + demand.refinements.size()))) return {&form_.add(Kind::never)};
  Slot slot;
  std::vector<const void*> key;
  Nodes own;
  for (std::size_t i = 0; i < demand.parts.size(); ++i) {
    const Node* part = demand.parts[i];
    if (!demand.constrains(*part)) {
      if (i >= demand.described) annotate(slot.annotations, *part);
      continue;
    }
    key.push_back(part);
    if (i >= demand.described) own.push_back(part);
    if (i < demand.described) key.push_back(nullptr);
    for (const Rule& rule : part->rules) {
      if (demand.is_split(rule)) key.push_back(&rule);
    }
  }
  if (!key.empty()) {
    for (const Node* refinement : demand.refinements) key.push_back(&refinement->rules);
  }

  Known& known = known_[key];
  const bool has_refs = abilities_.refs != Abilities::Refs::none;
  const bool share = effort_.share || abilities_.refs == Abilities::Refs::wherever_shared;
  if (has_refs && !key.empty() && known.shape != nullptr && (share || known.open > 0)) {
    slot.shape = known.shape;
    return slot;
  }
  Shape& shape = *(slot.shape = known.shape = &form_.add(Kind::any));
  shape.origin = demand.roots;
  for (const Node* part : own) annotate(shape.annotations, *part);
  if (std::ranges::any_of(demand.parts,
                          [](const Node* part) { return part->rule(Keyword::all_of) != nullptr; })) {
    note("allOf is merged");
  }
  if (!share && !own.empty() && own.back()->shared) note("a $ref is written out in place");
  if (!own.empty() && own.back()->shared) shape.name = own.back()->source.key();
  if (known.open >= effort_.unroll) {
    fill_free(shape, demand.roots, "it is recursive");
    return slot;
  }
  ++known.open;
  fill(shape, demand);
  --known.open;
  return slot;
}

Slot Reducer::any_of(std::vector<Slot> slots) {
  std::erase_if(slots, [](const Slot& slot) { return slot.shape->kind == Kind::never; });
  if (slots.size() == 1) return std::move(slots.front());
  Shape& choice = form_.add(slots.empty() ? Kind::never : Kind::choice);
  choice.parts = std::move(slots);
  if (choice.kind == Kind::choice && ++unions_ > abilities_.most_unions) {
    Nodes alternatives;
    for (const Slot& part : choice.parts) {
      if (!part.shape->origin.empty()) alternatives.push_back(part.shape->origin.back());
    }
    avoid_union(choice, alternatives, " or ");
  }
  return {&choice};
}

// The types to offer the model: those that are stated or, failing that, those that the keywords speak of.
Types Reducer::types_of(const Demand& demand) {
  Types allowed = types::all;
  Types implied = 0;
  bool stated = false;
  bool nullable = false;
  for (const Node* part : demand.parts) {
    if (part->never) return 0;
    nullable = nullable || part->nullable;
    for (const Rule& rule : part->rules) {
      if (rule.keyword == Keyword::type || rule.keyword == Keyword::enumeration) {
        allowed &= static_cast<Types>(rule.count);
        stated = true;
      } else if (subject_of(rule.keyword) != types::all) {
        implied |= subject_of(rule.keyword);
      }
    }
  }
  // Objects and arrays often carry stray keywords of other types.
  if ((implied & (types::object | types::array)) != 0) implied &= types::object | types::array;
  if (!stated && implied != 0) allowed = implied;
  return nullable && accepts_null(demand.roots) ? allowed | types::null : allowed;
}

bool Reducer::accepts_null(const Nodes& roots) {
  static constexpr json::Node null = json::Node::of(json::Type::null, "null");
  return std::ranges::all_of(roots,
                             [&](const Node* root) { return run_.accepts(*root, json::Value(&null)); });
}

void Reducer::fill(Shape& shape, const Demand& demand) {
  const Types set = types_of(demand);
  if (set == 0) {
    shape.kind = Kind::never;
    return;
  }
  // An object with properties of its own takes in those of its branches; see list_properties.
  const bool splits = (set & types::object) == 0 || std::ranges::all_of(demand.parts, [](const Node* part) {
                        return part->properties.empty();
                      });
  const Rule* branches = nullptr;
  for (std::size_t i = demand.described; i < demand.parts.size(); ++i) {
    for (const Rule& rule : demand.parts[i]->rules) {
      if (rule.keyword < Keyword::any_of || rule.keyword > Keyword::conditional) continue;
      if (rule.keyword <= Keyword::one_of && splits && branches == nullptr) {
        branches = &rule;
      } else {
        tell(shape, rule);
      }
    }
  }
  if (branches == nullptr && set == types::all && enumerations_in(demand.parts).empty()) {
    if (use_ == Use::tool && depth_ == 0)
      return fill_typed(shape, demand, types::split(types::object).front());
    return fill_untyped(shape, demand);
  }
  const std::vector<types::Named> alternatives = types::split(set);
  if (branches == nullptr && alternatives.size() == 1) return fill_typed(shape, demand, alternatives.front());
  // A union within a union is written as part of it.
  const bool one_too_many = demand.split.empty() && ++unions_ > abilities_.most_unions;
  if (branches != nullptr) {
    fill_union(shape, demand, *branches);
  } else {
    fill_types(shape, demand, set);
  }
  if (one_too_many) avoid_union(shape, demand.roots, " and ");
}

void Reducer::fill_types(Shape& shape, const Demand& demand, Types set) {
  shape.kind = Kind::choice;
  for (const types::Named type : types::split(set)) {
    Shape& alternative = form_.add(Kind::any);
    alternative.origin = demand.roots;
    fill_typed(alternative, demand, type);
    if (alternative.kind != Kind::never) shape.parts.push_back({&alternative});
  }
  if (shape.parts.empty()) shape.kind = Kind::never;
}

void Reducer::fill_union(Shape& shape, const Demand& demand, const Rule& branches) {
  if (depth_ >= effort_.depth) return fill_free(shape, demand.roots, "it nests too deeply");
  if (branches.keyword == Keyword::one_of) note("oneOf became anyOf");
  shape.kind = Kind::choice;
  shape.branches = &branches;
  ++depth_;
  for (const Node* branch : branches.nodes) {
    if (!spend(0)) break;
    Demand narrower = demand;
    narrower.roots.push_back(branch);
    narrower.parts = conjuncts(narrower.roots);
    narrower.described = demand.parts.size();
    narrower.split.push_back(&branches);
    Slot slot = slot_for(narrower);
    if (slot.shape->kind != Kind::never) shape.parts.push_back(std::move(slot));
  }
  --depth_;
  if (std::ranges::any_of(demand.parts, &Node::nullable) && accepts_null(demand.roots)) {
    shape.parts.push_back({&add_scalar(types::null)});
  }
  if (shape.parts.empty()) shape.kind = Kind::never;
}

void Reducer::fill_typed(Shape& shape, const Demand& demand, types::Named type) {
  shape.type = type;
  shape.kind = type.set == types::object  ? Kind::object
               : type.set == types::array ? Kind::array
                                          : Kind::scalar;
  if (type.set == types::null) return;
  if (shape.kind != Kind::scalar && depth_ >= effort_.depth)
    return fill_free(shape, demand.roots, "it nests too deeply");
  if (shape.kind == Kind::object && !abilities_.open_values && !enumerations_in(demand.parts).empty())
    return fill_free(shape, demand.roots, "it enumerates objects");
  fill_enumeration(shape, demand);
  for (const Node* part : demand.parts) {
    for (const Rule& rule : part->rules) {
      const Types subject = subject_of(rule.keyword);
      if (subject == types::all || (subject & type.set) == 0 || !spend(8)) continue;
      const bool structural = rule.keyword == Keyword::members || rule.keyword == Keyword::items ||
                              rule.keyword == Keyword::required || rule.keyword == Keyword::plain_integer ||
                              rule.keyword >= Keyword::unevaluated_properties;
      if (structural || goes_without_saying(rule)) continue;
      const bool first =
          std::ranges::find(shape.constraints, rule.keyword, &Rule::keyword) == shape.constraints.end();
      if (first && abilities_.takes(rule)) {
        spend(rule.value.raw().size());
        shape.constraints.push_back(&rule);
      } else {
        tell(shape, rule);
      }
    }
  }
  ++depth_;
  if (shape.kind == Kind::object) fill_object(shape, demand);
  if (shape.kind == Kind::array) fill_array(shape, demand);
  --depth_;
}

Shape& Reducer::add_scalar(Types type) {
  Shape& scalar = form_.add(Kind::scalar);
  scalar.type = types::split(type).front();
  return scalar;
}

// Scalars travel as themselves where they can, since as JSON text "12" and 12 would be mixed up.
void Reducer::fill_untyped(Shape& shape, const Demand& demand) {
  if (abilities_.open_values || unions_ >= abilities_.most_unions) {
    return fill_free(shape, demand.roots, "it has no type");
  }
  ++unions_;
  spend(200);
  Shape& text = form_.add(Kind::json_text);
  text.plain_strings = true;
  shape.kind = Kind::choice;
  shape.parts = {
      {&text}, {&add_scalar(types::number)}, {&add_scalar(types::boolean)}, {&add_scalar(types::null)}};
  shape.annotations.say("Any value. Write an object or an array as JSON inside a string.");
  note("an object or an array is sent as JSON in a string, since it has no type");
}

// For a provider that has had all the unions it takes.
void Reducer::avoid_union(Shape& choice, const Nodes& roots, std::string_view joiner) {
  if (choice.kind != Kind::choice) return;
  std::vector<Slot> values = choice.parts;
  std::erase_if(values, [](const Slot& slot) { return slot.shape->type.set == types::null; });
  if (values.size() != 1 || values.front().shape->kind == Kind::choice) {
    return fill_free(choice, roots, "there are too many unions", joiner);
  }
  choice.kind = Kind::at_most_one;
  choice.parts = std::move(values);
  choice.annotations.say("A list of one value, or empty for null.");
  note("sent as a list of at most one, since there are too many unions");
}

void Reducer::fill_free(Shape& shape, const Nodes& roots, std::string_view why, std::string_view joiner) {
  shape.kind = abilities_.open_values ? Kind::any : Kind::json_text;
  shape.constraints.clear();
  shape.parts.clear();
  shape.choices.clear();
  std::string outline;
  for (const Node* root : roots) {
    if (root->accepts_all() || outline.size() > 1000) continue;
    outline += fmt::format("{}{}", outline.empty() ? "" : joiner, sketch(*root, 600));
  }
  spend(60 + outline.size());
  if (shape.kind == Kind::json_text) {
    shape.annotations.say(
        fmt::format("JSON text, written inside a string, of: {}.", outline.empty() ? "any value" : outline));
    note(fmt::format("sent as JSON in a string, since {}", why));
  } else if (!outline.empty()) {
    shape.annotations.say(fmt::format("Expected: {}.", outline));
    note(fmt::format("left free and described, since {}", why));
  }
}

void Reducer::fill_enumeration(Shape& shape, const Demand& demand) {
  const std::vector<const Rule*> rules = enumerations_in(demand.parts);
  if (rules.empty() || !spend(rules.front()->value.raw().size() * rules.size())) return;
  std::size_t characters = 0;
  for (const json::Value choice : rules.front()->choices()) {
    if ((types::of(choice) & shape.type.set) == 0) continue;
    if (!std::ranges::all_of(rules, [&](const Rule* rule) { return rule->allows(choice); })) continue;
    shape.choices.push_back(choice);
    characters += choice.str().size();
  }
  if (shape.choices.empty()) {
    shape.kind = Kind::never;
  } else if ((shape.type.set & abilities_.enum_types) == 0 ||
             !abilities_.takes_enum(shape.choices.size(), characters) ||
             enum_values_ + shape.choices.size() > abilities_.most_enum_values) {
    shape.choices.clear();
    tell(shape, *rules.front(), 30'000);
  }
  enum_values_ += shape.choices.size();
}

void Reducer::annotate(Annotations& annotations, const Node& node) {
  Annotations own{node.source["title"].str(), std::string(node.source["description"].str())};
  const json::Value default_value = node.source["default"];
  const bool may_be_reshaped =
      !abilities_.open_values && (default_value.is_object() || default_value.size() > 0);
  if (default_value && abilities_.keywords.has("default") && !may_be_reshaped) {
    own.default_value = default_value;
  } else if (default_value) {
    own.say(fmt::format("Default: {}.", brief_json(default_value)));
  }
  const json::Value examples = node.source["examples"] ? node.source["examples"] : node.source["example"];
  if (examples && examples.raw().size() <= 300)
    own.say(fmt::format("For example: {}.", brief_json(examples)));
  spend(node.source.size() + own.title.size() + own.description.size() + default_value.raw().size());
  annotations.add(own);
}

void Reducer::tell(Shape& shape, const Rule& rule, std::size_t length) {
  if (!spend(0)) return;
  const std::string sentence = fmt::format("Expected: {}.", expectation(rule, length));
  spend(sentence.size());
  shape.annotations.say(sentence);
  const bool is_dependency =
      rule.keyword == Keyword::dependent_required || rule.keyword == Keyword::dependent_schema;
  note(fmt::format("{} moved to the description", is_dependency ? "a dependency" : rule.value.key()));
}

void Reducer::note(std::string_view change) {
  constexpr std::size_t most_listed = 200;
  if (form_.changes.size() < most_listed) form_.changes.push_back(fmt::format("{}: {}", path_, change));
  if (form_.changes.size() == most_listed) form_.changes.emplace_back("(further changes are not listed)");
}

std::optional<Form> reduce(const Graph& graph, const Validator& validator, const Abilities& abilities,
                           Use use, Effort effort) {
  return Reducer(graph, validator, abilities, use, effort).run();
}

}  // namespace backstop::schema
