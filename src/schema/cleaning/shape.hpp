#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "schema/cleaning/profiles.hpp"
#include "schema/graph/graph.hpp"
#include "schema/validation/validator.hpp"

// A schema reduced to what one provider can say. It is written out for the provider, and read again to turn
// the reply back into what the caller asked for.
namespace backstop::schema {

struct Annotations {
  std::string_view title;
  std::string description;
  json::Value default_value;

  bool empty() const { return title.empty() && description.empty() && !default_value.exists(); }
  void say(std::string_view sentence);
  void add(const Annotations& inner);
};

struct Shape;

// One use of a shape. A shared definition can have a different description at each.
struct Slot {
  Shape* shape = nullptr;
  Annotations annotations;
};

inline constexpr std::string_view absence_key = "__absent__";

struct Member {
  std::string_view name;
  Slot slot;
  Slot absence;  // if null is one of its values: the mark that the model writes to leave it out
  bool required = false;
  bool nullable = false;     // it is optional, and was sent as required or null
  bool drops_null = false;   // so a null in the reply means that it is absent
  bool drops_empty = false;  // it is optional, and was sent as a list of at most one
  bool placeholder = false;  // it only keeps an object from being empty

  bool null_is_ambiguous() const { return nullable && !drops_null; }
  bool means_absent(json::Value value) const {
    if (absence.shape != nullptr) return value.size() == 1 && value[absence_key].exists();
    return placeholder || (drops_null && value.is_null()) ||
           (drops_empty && value.is_array() && value.size() == 0);
  }
};

struct Shape {
  enum class Kind {
    never,
    any,
    json_text,  // any value, as JSON in a string
    scalar,
    object,
    array,
    choice,
    at_most_one,  // a list that holds the value, or is empty for null or absence
  };
  Kind kind = Kind::any;
  types::Named type{};
  Annotations annotations;
  std::vector<const Rule*> constraints;  // those that the provider takes
  std::vector<json::Value> choices;      // enum

  std::vector<Member> members;
  std::vector<std::size_t> members_by_name;
  std::vector<Slot> parts;  // the branches of a choice, or the first items of an array
  Slot others;              // the remaining members or items; may have no shape
  bool closed = false;      // there are no others
  // An object's others travel as a list of {key, value}, in a member of this name or, if bare, in its place.
  std::string pairs_name;
  bool bare_pairs = false;
  bool weighs_presence = false;  // a rule may tell a member that is null from one that is absent
  bool boxed = false;            // JSON text travels as the member `box_key` of an object

  bool plain_strings = false;  // only a string that begins with a bracket or a quote is JSON text
  bool reshaped = false;       // it, or a shape below it, travels in another form

  const Rule* branches = nullptr;  // the union that a choice came from
  Nodes origin;                    // what the restored value must satisfy
  std::string_view name;           // for $defs
  std::size_t index = 0;
  std::size_t uses = 0;

  const Member* member(std::string_view key) const;
  const Shape* item(std::size_t position) const;
  // Whether a null member may have to be dropped for the object to be valid.
  bool weighs_nulls() const;
  // In the order in which they were made.
  template <class Visit>
  void for_each_slot(Visit visit) {
    for (Member& each : members) {
      visit(each.slot);
      if (each.absence.shape != nullptr) visit(each.absence);
    }
    for (Slot& part : parts) visit(part);
    if (others.shape != nullptr) visit(others);
  }
};

inline constexpr std::string_view wrapper_key = "value";
inline constexpr std::string_view box_key = "json_text";

struct Form {
  std::deque<Shape> shapes;
  Slot root;
  bool wrapped = false;  // the root travels as the member `wrapper_key` of an object
  std::vector<std::string> changes;

  Shape& add(Shape::Kind kind) { return shapes.emplace_back(Shape{.kind = kind, .index = shapes.size()}); }
  bool reshapes() const { return wrapped || root.shape->reshaped; }
};

// How much of a schema to spell out. Below `depth`, and where recursion has been unrolled `unroll` times,
// values are free-form.
struct Effort {
  std::size_t depth;
  std::size_t unroll;
  bool share;  // write a definition once even if the provider prefers it inlined
};

// Nothing if the form would be too large at this effort. Depth 0 always gives one.
std::optional<Form> reduce(const Graph& graph, const Validator& validator, const Abilities& abilities,
                           Use use, Effort effort);

// Settles what depends on the whole form: the root, unions that a reshaping made ambiguous, the uses of each
// shape, and recursion. False if it nests too deeply.
bool finish(Form& form, const Abilities& abilities, Use use);

std::string write(const Form& form, const Abilities& abilities);

}  // namespace backstop::schema
