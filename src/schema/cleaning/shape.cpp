#include "schema/cleaning/shape.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace backstop::schema {
namespace {

// The shapes that a choice comes down to.
std::vector<Shape*> leaves_of(Shape& choice) {
  std::vector<Shape*> leaves;
  std::unordered_set<const Shape*> seen;
  for (std::vector<Shape*> pending{&choice}; !pending.empty();) {
    Shape* shape = pending.back();
    pending.pop_back();
    if (!seen.insert(shape).second) continue;
    if (shape->kind != Shape::Kind::choice) {
      leaves.push_back(shape);
      continue;
    }
    for (const Slot& part : shape->parts) pending.push_back(part.shape);
  }
  return leaves;
}

// In a union, a list of pairs must not look like an array, nor JSON text like a string.
void keep_branches_apart(Shape& choice) {
  const std::vector<Shape*> leaves = leaves_of(choice);
  const auto has = [&](auto test) { return std::ranges::any_of(leaves, test); };
  if (has([](const Shape* leaf) { return leaf->kind == Shape::Kind::array; })) {
    for (Shape* leaf : leaves) leaf->bare_pairs = false;
  }
  if (has([](const Shape* leaf) {
        return leaf->kind == Shape::Kind::scalar && leaf->type.set == types::string;
      })) {
    for (Shape* leaf : leaves) leaf->boxed = leaf->kind == Shape::Kind::json_text && !leaf->plain_strings;
  }
}

// Counts uses, and finds the strongly connected components (after Tarjan).
class Survey {
 public:
  explicit Survey(Form& form) : order_(form.shapes.size()), component_(form.shapes.size()) {
    visit(*form.root.shape, 0);
  }

  bool too_deep = false;
  bool in_one_cycle(const Shape& a, const Shape& b) const {
    return component_[a.index] == component_[b.index];
  }

 private:
  std::size_t visit(Shape& shape, std::size_t depth) {
    if (shape.uses++ > 0) return component_[shape.index] == 0 ? order_[shape.index] : SIZE_MAX;
    too_deep = too_deep || depth > 150;
    if (too_deep) return SIZE_MAX;
    std::size_t lowest = order_[shape.index] = ++count_;
    const std::size_t base = stack_.size();
    stack_.push_back(shape.index);
    shape.for_each_slot([&](Slot& slot) { lowest = std::min(lowest, visit(*slot.shape, depth + 1)); });
    if (lowest == order_[shape.index]) {
      for (; stack_.size() > base; stack_.pop_back()) component_[stack_.back()] = lowest;
    }
    return lowest;
  }

  std::vector<std::size_t> order_;
  std::vector<std::size_t> component_;
  std::vector<std::size_t> stack_;
  std::size_t count_ = 0;
};

// Gemini unrolls recursion only through properties that are not required.
void make_recursion_optional(Form& form, const Survey& survey) {
  const std::size_t count = form.shapes.size();
  std::vector<std::uint8_t> entered(count, 0);  // 1 while on the path, then 2
  const auto cut_bare_cycles = [&](auto& self, Shape& shape, std::size_t depth) -> void {
    entered[shape.index] = 1;
    const auto follow = [&](Slot& slot) {
      if (slot.shape == nullptr || slot.shape->index >= count || !survey.in_one_cycle(shape, *slot.shape))
        return;
      if (entered[slot.shape->index] == 0 && depth < 150) self(self, *slot.shape, depth + 1);
      if (entered[slot.shape->index] == 2) return;
      --slot.shape->uses;
      slot.shape = &form.add(Shape::Kind::any);
      slot.annotations.say("A value of the same kind as the one that holds it.");
      form.changes.emplace_back("recursion outside a property is left free");
    };
    std::ranges::for_each(shape.parts, follow);
    follow(shape.others);
    entered[shape.index] = 2;
  };
  for (std::size_t i = 0; i < count; ++i) {
    Shape& shape = form.shapes[i];
    if (shape.uses == 0) continue;
    if (entered[i] == 0) cut_bare_cycles(cut_bare_cycles, shape, 0);
    for (Member& member : shape.members) {
      if (!member.required || !survey.in_one_cycle(shape, *member.slot.shape)) continue;
      member.required = false;
      member.slot.annotations.say("Always include this property.");
      form.changes.push_back("the recursive property " + std::string(member.name) + " is sent as optional");
    }
  }
}

bool travels_in_another_form(const Shape& shape) {
  const auto may_be_dropped = [](const Member& member) { return member.nullable || member.placeholder; };
  return shape.kind == Shape::Kind::json_text || shape.kind == Shape::Kind::at_most_one ||
         !shape.pairs_name.empty() || std::ranges::any_of(shape.members, may_be_dropped);
}

void mark_reshaped(Form& form) {
  std::vector<Shape*> pending;
  for (Shape& shape : form.shapes) {
    if (travels_in_another_form(shape)) pending.push_back(&shape);
  }
  if (pending.empty()) return;
  std::vector<std::vector<Shape*>> parents(form.shapes.size());
  for (Shape& shape : form.shapes) {
    shape.for_each_slot([&](Slot& slot) { parents[slot.shape->index].push_back(&shape); });
  }
  while (!pending.empty()) {
    Shape& shape = *pending.back();
    pending.pop_back();
    if (std::exchange(shape.reshaped, true)) continue;
    pending.insert(pending.end(), parents[shape.index].begin(), parents[shape.index].end());
  }
}

void settle_root(Form& form, const Abilities& abilities, Use use) {
  Shape* root = form.root.shape;
  if (root->kind == Shape::Kind::never)
    root->kind = abilities.open_values ? Shape::Kind::any : Shape::Kind::json_text;
  if (use == Use::response && !abilities.object_root) return;
  if (root->kind == Shape::Kind::choice) {
    std::vector<Slot> branches = root->parts;
    // A tool's arguments are an object wherever they can be one.
    std::erase_if(branches, [&](const Slot& slot) {
      const Shape::Kind kind = slot.shape->kind;
      return use == Use::tool && (kind == Shape::Kind::scalar || kind == Shape::Kind::array);
    });
    if (branches.size() == 1 && branches.front().shape->kind == Shape::Kind::object) {
      form.root.annotations.add(root->annotations);
      root = form.root.shape = branches.front().shape;
    } else if (!branches.empty() && branches.size() < root->parts.size()) {
      // A new shape, since a recursive schema still uses the whole union further down.
      form.root.annotations.add(root->annotations);
      root = form.root.shape = &form.add(Shape::Kind::choice);
      root->parts = std::move(branches);
    }
  }
  if (root->kind == Shape::Kind::any && use == Use::tool) {
    root->kind = Shape::Kind::object;
    root->type = types::split(types::object).front();
  }
  root->bare_pairs = false;
  form.wrapped = root->kind != Shape::Kind::object;
  if (form.wrapped) form.changes.emplace_back("$: the root is sent as the property \"value\" of an object");
}

}  // namespace

void Annotations::say(std::string_view sentence) {
  if (sentence.empty() || description.ends_with(sentence)) return;
  if (!description.empty()) description += description.ends_with('.') ? ' ' : '\n';
  description += sentence;
}

void Annotations::add(const Annotations& inner) {
  if (title.empty()) title = inner.title;
  if (!default_value.exists()) default_value = inner.default_value;
  say(inner.description);
}

const Member* Shape::member(std::string_view key) const {
  const auto found =
      std::ranges::lower_bound(members_by_name, key, {}, [&](std::size_t i) { return members[i].name; });
  return found == members_by_name.end() || members[*found].name != key ? nullptr : &members[*found];
}

const Shape* Shape::item(std::size_t position) const {
  if (position < parts.size()) return parts[position].shape;
  // Past the end of an open tuple, the model was offered the same kinds again.
  return others.shape == nullptr && parts.size() == 1 ? parts[0].shape : others.shape;
}

bool Shape::weighs_nulls() const {
  return weighs_presence && std::ranges::any_of(members, &Member::null_is_ambiguous);
}

bool finish(Form& form, const Abilities& abilities, Use use) {
  settle_root(form, abilities, use);
  if (!abilities.open_values) {
    for (Shape& shape : form.shapes) {
      if (shape.kind == Shape::Kind::choice) keep_branches_apart(shape);
    }
  }
  const Survey survey(form);
  if (survey.too_deep) return false;
  if (abilities.recursion_only_if_optional) make_recursion_optional(form, survey);
  mark_reshaped(form);
  return true;
}

}  // namespace backstop::schema
