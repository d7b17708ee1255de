#include <fmt/format.h>

#include <algorithm>

#include "schema/cleaning/reducer.hpp"
#include "schema/validation/wording.hpp"

namespace backstop::schema {

void Reducer::fill_array(Shape& shape, const Demand& demand) {
  const auto schemas_at = [&](std::size_t position) {
    Nodes schemas;
    for (const Node* part : demand.parts) {
      if (const Node* schema = part->item(position)) schemas.push_back(schema);
    }
    return schemas;
  };
  Nodes possible = demand.parts;
  possible.insert(possible.end(), demand.refinements.begin(), demand.refinements.end());
  possible = with_branches(std::move(possible), demand);
  const auto refinements_at = [&](std::size_t position) {
    Nodes refinements;
    for (std::size_t i = 0; i < possible.size(); ++i) {
      const Node* item = possible[i]->item(position);
      if (item != nullptr && i >= demand.parts.size()) refinements.push_back(item);
      if (const Rule* some = possible[i]->rule(Keyword::contains)) refinements.push_back(some->nodes[0]);
    }
    return refinements;
  };
  const Node& longest =
      **std::ranges::max_element(demand.parts, {}, [](const Node* part) { return part->first_items.size(); });
  const std::size_t positions = longest.first_items.size();
  if (positions > 0 && ++unions_ > abilities_.most_unions)
    return fill_free(shape, demand.roots, "there are too many unions");
  for (std::size_t i = 0; i < positions && !shape.closed && spend(possible.size()); ++i) {
    Slot slot = slot_for(schemas_at(i), fmt::format("[{}]", i), refinements_at(i));
    shape.closed = slot.shape->kind == Shape::Kind::never;
    if (!shape.closed) shape.parts.push_back(std::move(slot));
  }
  Nodes rest = schemas_at(positions);
  for (const Node* part : demand.parts) {
    const Rule* unevaluated = part->rule(Keyword::unevaluated_items);
    if (unevaluated != nullptr && rest.empty()) rest.push_back(unevaluated->nodes[0]);
  }
  // A tuple that says nothing of further items is offered none of another kind.
  const bool unspecified = positions > 0 && rest.empty();
  if (!shape.closed && !unspecified) {
    shape.others = slot_for(rest, "[*]", refinements_at(positions));
    shape.closed = shape.others.shape->kind == Shape::Kind::never;
    if (shape.closed) shape.others = {};
  }
  if (shape.closed && !abilities_.tuples)
    shape.annotations.say(fmt::format("Expected: at most {} items.", shape.parts.size()));
  if (positions > 0 && !abilities_.tuples) {
    shape.annotations.say(fmt::format("In this order: {}.", sketch_of_items(longest, 600)));
    note("a tuple became an array, with its order in the description");
  }
  spend(shape.annotations.description.size());
}

}  // namespace backstop::schema
