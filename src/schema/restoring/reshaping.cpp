#include "schema/restoring/reshaping.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>

#include "backstop/core/text.hpp"
#include "schema/healing/heal.hpp"
#include "schema/healing/latex.hpp"
#include "schema/validation/wording.hpp"

namespace backstop::schema {
namespace {

json::Value only_member(json::Value object, std::string_view key) {
  return object.size() == 1 ? object[key] : json::Value();
}

bool is_pair_list(json::Value list) {
  return list.is_array() && std::all_of(list.begin(), list.end(), [](json::Value pair) {
           return pair.size() == 2 && pair["key"].is_string() && pair["value"].exists();
         });
}

// Of a long union, the part that the value's tag names; else all.
std::vector<const Shape*> parts_to_try(const Shape& choice, json::Value value) {
  count_work(choice.parts.size());
  const auto possible =
      choice.branches == nullptr ? std::nullopt : possible_branches(*choice.branches, value);
  if (possible && possible->size() == 1 && choice.parts.size() == choice.branches->nodes.size()) {
    const auto& nodes = choice.branches->nodes;
    const auto position =
        static_cast<std::size_t>(std::ranges::find(nodes, possible->front()) - nodes.begin());
    const Shape* part = choice.parts[position].shape;
    if (!part->origin.empty() && part->origin.back() == possible->front() && !part->bare_pairs &&
        part->kind == Shape::Kind::object && value.is_object())
      return {part};
  }
  std::vector<const Shape*> all;
  all.reserve(choice.parts.size());
  for (const Slot& part : choice.parts) all.push_back(part.shape);
  return all;
}

// Which of an object's ambiguous nulls are values; the others stand for absence.
struct KeptNulls {
  bool all = true;
  const Member* only = nullptr;

  bool drops(const Member& member, json::Value value) const {
    return !all && &member != only && member.null_is_ambiguous() && value.is_null();
  }
};

class Restorer {
 public:
  Restorer(const Compiled& schema, json::Value reply) : schema_(schema), budget_(schema.root(), reply) {}

  bool changed = false;
  std::optional<Violation> fault;

  // By structure alone; the constraints are for the validator.
  bool fits(const Shape& shape, json::Value value) {
    if (!budget_.spend(Budget::subschema_cost)) return false;
    switch (shape.kind) {
      case Shape::Kind::json_text:
        return (shape.boxed ? only_member(value, box_key) : value).is_string();
      case Shape::Kind::scalar:
        return (types::of(value) & shape.type.set) != 0 &&
               (!value.is_string() || shape.choices.empty() ||
                std::ranges::find(shape.choices, value.str(), &json::Value::str) != shape.choices.end());
      case Shape::Kind::object:
        return shape.bare_pairs ? pairs_fit(shape, value) : object_fits(shape, value);
      case Shape::Kind::array: {
        std::size_t position = 0;
        return value.is_array() && std::all_of(value.begin(), value.end(), [&](json::Value item) {
                 const Shape* item_shape = shape.item(position++);
                 return item_shape == nullptr || fits(*item_shape, item);
               });
      }
      case Shape::Kind::choice:
        return choice_fits(shape, value);
      case Shape::Kind::at_most_one:
        return value.is_array() && value.size() <= 1 &&
               (value.size() == 0 || fits(*shape.parts.front().shape, value.at(0)));
      default:
        return true;
    }
  }

  void restore(const Shape& shape, json::Value value, std::string& out) {
    if (!shape.reshaped) {
      out += value.raw();
      return;
    }
    if (!budget_.spend(Budget::subschema_cost) || depth_ > deepest) {
      fault = Violation{"$", "expected a value that can be checked, found one that nests too deeply", "$"};
      out += value.raw();
      return;
    }
    ++depth_;
    if (shape.kind == Shape::Kind::json_text && fits(shape, value)) {
      decode(shape, shape.boxed ? value[box_key] : value, out);
    } else if (shape.kind == Shape::Kind::object &&
               (shape.bare_pairs ? is_pair_list(value) : value.is_object())) {
      restore_object(shape, value, nulls_to_keep(shape, value), out);
    } else if (shape.kind == Shape::Kind::at_most_one) {
      const bool listed = value.is_array() && value.size() <= 1;
      changed = changed || listed;
      if (listed && value.size() == 0) {
        out += "null";
      } else {
        restore(*shape.parts.front().shape, listed ? value.at(0) : value, out);
      }
    } else if (shape.kind == Shape::Kind::array && value.is_array()) {
      restore_array(shape, value, out);
    } else if (shape.kind == Shape::Kind::choice &&
               (value.is_string() || value.is_object() || value.is_array())) {
      restore_choice(shape, value, out);
    } else {
      out += value.raw();
    }
    --depth_;
  }

 private:
  static constexpr std::size_t deepest = 1200;

  bool choice_fits(const Shape& choice, json::Value value) {
    if (const auto known = fitting_.find({&choice, value.node()}); known != fitting_.end())
      return known->second;
    if (depth_ > deepest) return false;
    ++depth_;
    const bool fit = std::ranges::any_of(parts_to_try(choice, value),
                                         [&](const Shape* part) { return fits(*part, value); });
    --depth_;
    if (value.size() > 0) fitting_.emplace(std::pair(&choice, value.node()), fit);
    return fit;
  }

  bool pairs_fit(const Shape& shape, json::Value list) {
    return is_pair_list(list) && std::all_of(list.begin(), list.end(), [&](json::Value pair) {
             return fits(*shape.others.shape, pair["value"]);
           });
  }

  bool object_fits(const Shape& shape, json::Value object) {
    if (!object.is_object()) return false;
    auto missing =
        std::ranges::count_if(shape.members, &Member::required) + (shape.pairs_name.empty() ? 0 : 1);
    for (const json::Value value : object) {
      if (const Member* member = shape.member(value.key())) {
        const bool has_no_value = member->nullable && (value.is_null() || member->means_absent(value));
        if (!has_no_value && !fits(*member->slot.shape, value)) return false;
        missing -= member->required ? 1 : 0;
      } else if (!shape.pairs_name.empty()) {
        if (value.key() != shape.pairs_name || !pairs_fit(shape, value)) return false;
        --missing;
      } else if (shape.closed) {
        return false;
      }
    }
    return missing <= 0;
  }

  void restore_if(const Shape* shape, json::Value value, std::string& out) {
    if (shape != nullptr) return restore(*shape, value, out);
    out += value.raw();
  }

  void restore_array(const Shape& shape, json::Value array, std::string& out) {
    const char* read = array.raw().begin();
    std::size_t position = 0;
    for (const json::Value item : array) {
      out += std::string_view(read, item.raw().begin());
      restore_if(shape.item(position++), item, out);
      read = item.raw().end();
    }
    out += std::string_view(read, array.raw().end());
  }

  // A model may write null for a property that it means to leave out. Where null is a value it stays, unless
  // a rule like "exactly one of a and b" then fails.
  KeptNulls nulls_to_keep(const Shape& shape, json::Value object) {
    if (!shape.weighs_presence) return {};
    if (const auto known = kept_nulls_.find({&shape, object.node()}); known != kept_nulls_.end())
      return known->second;
    const KeptNulls none{.all = false};
    std::vector<KeptNulls> readings{{}, none};
    for (const json::Value value : object) {
      const Member* member = value.is_null() ? shape.member(value.key()) : nullptr;
      if (member != nullptr && member->null_is_ambiguous())
        readings.push_back({.all = false, .only = member});
    }
    if (readings.size() == 2) return {};
    constexpr std::size_t most_readings = 16;
    readings.resize(std::min(readings.size(), most_readings));
    const auto valid = std::ranges::find_if(readings, [&](KeptNulls kept) {
      return is_valid_as(shape, object, [&](std::string& out) { restore_object(shape, object, kept, out); });
    });
    return kept_nulls_[{&shape, object.node()}] = valid == readings.end() ? KeptNulls() : *valid;
  }

  void restore_object(const Shape& shape, json::Value object, KeptNulls kept, std::string& out) {
    bool has_members = false;
    const auto restore_pairs = [&](json::Value list) {
      changed = true;
      for (const json::Value pair : list) {
        out += pair_lead(pair["key"], std::exchange(has_members, true));
        restore(*shape.others.shape, pair["value"], out);
      }
    };
    out += '{';
    if (shape.bare_pairs) {
      restore_pairs(object);
      out += '}';
      return;
    }
    const char* read = object.raw().begin() + 1;
    for (const json::Value value : object) {
      const std::string_view gap(std::exchange(read, value.raw().end()), value.raw().begin());
      const Member* member = shape.member(value.key());
      if (member != nullptr && (member->means_absent(value) || kept.drops(*member, value))) {
        changed = true;
      } else if (!shape.pairs_name.empty() && value.key() == shape.pairs_name && is_pair_list(value)) {
        restore_pairs(value);
      } else {
        out += member_lead(gap, std::exchange(has_members, true));
        restore_if(member == nullptr ? nullptr : member->slot.shape, value, out);
      }
    }
    out += std::string_view(read, object.raw().end());
  }

  void decode(const Shape& shape, json::Value text, std::string& out) {
    const std::string_view start = trim(text.str()).substr(0, 1);
    if (shape.plain_strings && start != "{" && start != "[" && start != "\"") {
      out += text.raw();
      return;
    }
    json::Document inner;
    const std::optional<std::string> with_latex = with_latex_escaped(text.str());
    auto parsed = inner.parse(with_latex ? *with_latex : text.str());
    if (!parsed && (start == "{" || start == "[")) {
      if (const auto healed = heal(text.str())) parsed = inner.parse(*healed);
      if (!parsed && !fault) {
        fault = Violation{
            "$", fmt::format("expected JSON text in {}, but {}", describe(text), parsed.error().message),
            "$"};
      }
    }
    // Text that is not JSON at all is a string that the model did not quote twice.
    changed = changed || parsed || fault;
    out += parsed ? parsed->raw() : text.raw();
  }

  // How well a value that fits no branch resembles this one.
  static std::ptrdiff_t likeness(const Shape& shape, json::Value value) {
    if (shape.kind == Shape::Kind::choice) return 0;
    if (value.is_array()) return shape.kind == Shape::Kind::array || shape.bare_pairs ? 1 : -1;
    if (!value.is_object() || shape.kind != Shape::Kind::object || shape.bare_pairs) return -1;
    return 1 + std::count_if(value.begin(), value.end(),
                             [&](json::Value member) { return shape.member(member.key()) != nullptr; });
  }

  void restore_choice(const Shape& choice, json::Value value, std::string& out) {
    std::vector<const Shape*> candidates;
    for (const Shape* part : parts_to_try(choice, value)) {
      if (fits(*part, value)) candidates.push_back(part);
    }
    if (candidates.empty()) {
      const auto closest = std::ranges::max_element(
          choice.parts, {}, [&](const Slot& part) { return likeness(*part.shape, value); });
      return restore(*closest->shape, value, out);
    }
    if (candidates.size() == 1) return restore(*candidates.front(), value, out);
    // Several branches look alike in the sent form: it is the first whose own schema accepts the result.
    auto known = chosen_.find({&choice, value.node()});
    if (known == chosen_.end()) {
      const auto accepted = std::ranges::find_if(candidates, [&](const Shape* shape) {
        return is_valid_as(*shape, value, [&](std::string& trial) { restore(*shape, value, trial); });
      });
      known = chosen_
                  .emplace(std::pair(&choice, value.node()),
                           accepted == candidates.end() ? candidates.front() : *accepted)
                  .first;
    }
    restore(*known->second, value, out);
  }

  // Whether what `write` makes of `value` satisfies the schemas that `shape` came from.
  bool is_valid_as(const Shape& shape, json::Value value, const std::function<void(std::string&)>& write) {
    if (!budget_.spend(20 * value.raw().size())) return false;
    const bool changed_before = changed;
    std::optional<Violation> fault_before = std::exchange(fault, std::nullopt);
    std::string text;
    write(text);
    const bool faulty = std::exchange(fault, std::move(fault_before)).has_value();
    changed = changed_before;
    json::Document document;
    if (faulty || !document.adopt(std::move(text))) return false;
    Run run(schema_.validator(), document.root());
    run.budget = budget_;
    const bool valid = std::ranges::all_of(
        shape.origin, [&](const Node* node) { return run.accepts(*node, document.root()); });
    budget_ = run.budget;
    return valid;
  }

  using Question = std::pair<const Shape*, const json::Node*>;
  const Compiled& schema_;
  Budget budget_;
  std::size_t depth_ = 0;
  std::map<Question, bool> fitting_;
  std::map<Question, const Shape*> chosen_;
  std::map<Question, KeptNulls> kept_nulls_;
};

}  // namespace

std::string_view member_lead(std::string_view gap, bool follows_another) {
  const std::size_t first = gap.find_first_not_of(" \t\r\n");
  return !follows_another && gap[first] == ',' ? gap.substr(first + 1) : gap;
}

std::string pair_lead(json::Value key, bool follows_another) {
  return fmt::format("{}{}:", follows_another ? "," : "", key.raw());
}

Reshaping::Restored Reshaping::restore(json::Value reply) const {
  Restorer restorer(*schema_, reply);
  if (const json::Value inner = only_member(reply, wrapper_key); form_.wrapped && inner.exists()) {
    reply = inner;
    restorer.changed = true;
  }
  std::string text;
  text.reserve(reply.raw().size() + json::padding);
  restorer.restore(*form_.root.shape, reply, text);
  if (!restorer.changed) return {.fault = std::move(restorer.fault)};
  return {std::move(text), std::move(restorer.fault)};
}

std::string Reshaping::restore_part(const Shape& shape, json::Value part) const {
  std::string text;
  Restorer(*schema_, part).restore(shape, part, text);
  return text;
}

bool Reshaping::is_in_sent_form(json::Value reply) const {
  const json::Value value = form_.wrapped ? only_member(reply, wrapper_key) : reply;
  return value.exists() && Restorer(*schema_, reply).fits(*form_.root.shape, value);
}

}  // namespace backstop::schema
