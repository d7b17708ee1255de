#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "backstop/core/json_writer.hpp"
#include "schema/cleaning/shape.hpp"

namespace backstop::schema {
namespace {

class FormWriter {
 public:
  FormWriter(const Form& form, const Abilities& abilities) : form_(form), abilities_(abilities) {}

  std::string run() && {
    out_.begin_object();
    if (form_.wrapped) {
      fixed_object({wrapper_key}, [&](std::string_view) { use(form_.root, false); });
    } else {
      body({.shape = form_.root.shape, .annotations = form_.root.annotations, .spelled_out = true}, false);
    }
    if (!definitions_.empty()) {
      out_.key("$defs").begin_object();
      for (std::size_t next = 0; next != definitions_.size();) {  // the list grows as it is written
        const Shape* shape = definitions_[next++];
        out_.key(names_[shape]).begin_object();
        body({.shape = shape, .spelled_out = true}, false);
        out_.end_object();
      }
      out_.end_object();
    }
    out_.end_object();
    return std::move(text_);
  }

 private:
  struct Branch {
    const Shape* shape;
    Annotations annotations;
    bool spelled_out = false;  // even if it is shared

    bool is_reference() const {
      const bool bare = shape->kind == Shape::Kind::scalar && shape->choices.empty() &&
                        shape->constraints.empty() && shape->annotations.empty();
      return shape->uses > 1 && !spelled_out && !bare;
    }
  };
  struct Alternatives {
    std::vector<Branch> branches;
    bool null = false;
    const Shape* absence = nullptr;
  };

  void flatten(Branch branch, Alternatives& into) {
    if (branch.shape->kind == Shape::Kind::never) return;
    if (branch.shape->kind == Shape::Kind::scalar && branch.shape->type.set == types::null) {
      into.null = true;
      return;
    }
    if (!branch.is_reference()) branch.annotations.add(branch.shape->annotations);
    if (branch.is_reference() || branch.shape->kind != Shape::Kind::choice) {
      into.branches.push_back(std::move(branch));
      return;
    }
    const std::size_t first = into.branches.size();
    for (const Slot& part : branch.shape->parts) flatten({part.shape, part.annotations}, into);
    if (first == into.branches.size()) return;
    branch.annotations.add(into.branches[first].annotations);
    into.branches[first].annotations = std::move(branch.annotations);
  }

  void use(const Slot& slot, bool nullable, const Shape* absence = nullptr) {
    out_.begin_object();
    body({slot.shape, slot.annotations}, nullable, absence);
    out_.end_object();
  }

  void body(Branch whole, bool nullable, const Shape* absence = nullptr) {
    Alternatives alternatives{.null = nullable, .absence = absence};
    Annotations annotations = std::exchange(whole.annotations, {});
    if (whole.shape->kind == Shape::Kind::choice && !whole.is_reference()) {
      annotations.add(whole.shape->annotations);
      for (const Slot& part : whole.shape->parts) flatten({part.shape, part.annotations}, alternatives);
    } else {
      if (whole.shape->type.set == types::null) annotations.add(whole.shape->annotations);
      flatten(std::move(whole), alternatives);
    }
    choice(std::move(alternatives), std::move(annotations));
  }

  void choice(Alternatives alternatives, Annotations annotations) {
    std::vector<Branch>& branches = alternatives.branches;
    if (branches.empty() && alternatives.absence == nullptr) {
      out_.key("type").string(alternatives.null ? "null" : "string");
      return annotate(annotations);
    }
    const bool null_branch = alternatives.null && !abilities_.typed;
    // A lone branch hands its words to the whole; Vertex allows nothing beside anyOf, so there it is the
    // reverse.
    if (branches.size() == 1 || abilities_.typed) {
      annotations.add(std::exchange(branches.front().annotations, {}));
      const bool stands_alone =
          branches.size() == 1 && !null_branch && (!branches.front().is_reference() || annotations.empty());
      if (stands_alone || abilities_.typed) branches.front().annotations = std::exchange(annotations, {});
      if (stands_alone) return single(branches.front(), alternatives.null);
    }
    out_.key("anyOf").begin_array();
    for (Branch& branch : branches) {
      if (branch.is_reference()) annotations.say(std::exchange(branch.annotations, {}).description);
      out_.begin_object();
      single(branch, alternatives.null && abilities_.typed);
      out_.end_object();
    }
    if (null_branch) out_.raw(R"({"type":"null"})");
    if (alternatives.absence != nullptr) {
      out_.begin_object();
      const Branch mark{alternatives.absence, alternatives.absence->annotations};
      single(mark, false);
      out_.end_object();
    }
    out_.end_array();
    annotate(annotations);
  }

  void single(const Branch& branch, bool nullable) {
    const Shape& shape = *branch.shape;
    if (branch.is_reference()) {
      out_.key("$ref").string(reference_to(shape));
      return;
    }
    if (shape.kind == Shape::Kind::json_text && shape.boxed) {
      fixed_object({box_key}, [&](std::string_view) { out_.raw(R"({"type":"string"})"); });
    } else if (shape.kind == Shape::Kind::json_text) {
      out_.key("type").string("string");
    } else if (shape.kind == Shape::Kind::at_most_one) {
      out_.key("type").string("array").key("items");
      use(shape.parts.front(), false);
    } else if (shape.bare_pairs) {
      pairs(shape);
    } else if (shape.kind != Shape::Kind::any) {
      out_.key("type").string(shape.type.name);
    }
    if (nullable) out_.key("nullable").boolean(true);
    annotate(branch.annotations);
    if (shape.kind == Shape::Kind::object && !shape.bare_pairs) object(shape);
    if (shape.kind == Shape::Kind::array) array(shape);
    if (!shape.choices.empty()) {
      std::unordered_set<std::string> listed;
      out_.key("enum").begin_array();
      for (const json::Value value : shape.choices) {
        if (listed.insert(canonical(value)).second) out_.value(value);
      }
      out_.end_array();
    }
    for (const Rule* rule : shape.constraints) {
      out_.key(constraint_name(rule->keyword));
      if (rule->keyword == Keyword::min_items || rule->keyword == Keyword::max_items) {
        out_.integer(static_cast<std::int64_t>(rule->count));
      } else {
        out_.value(rule->value);
      }
    }
  }

  void annotate(const Annotations& annotations) {
    out_.string_if("title", annotations.title).string_if("description", annotations.description);
    if (annotations.default_value.exists()) out_.key("default").compact(annotations.default_value);
  }

  void names(std::string_view keyword, const std::vector<std::string_view>& list) {
    out_.key(keyword).begin_array();
    for (const std::string_view name : list) out_.string(name);
    out_.end_array();
  }

  void end_of_object(const std::vector<std::string_view>& all, const std::vector<std::string_view>& required,
                     bool closed) {
    if (!required.empty() || abilities_.all_required) names("required", required);
    if (abilities_.typed) {
      names("propertyOrdering", all);
    } else if (closed) {
      out_.key("additionalProperties").boolean(false);
    }
  }

  template <class WriteMember>
  void fixed_object(const std::vector<std::string_view>& keys, WriteMember write_member) {
    out_.key("type").string("object").key("properties").begin_object();
    for (const std::string_view key : keys) {
      out_.key(key);
      write_member(key);
    }
    out_.end_object();
    end_of_object(keys, keys, true);
  }

  void pairs(const Shape& shape) {
    out_.key("type").string("array").key("items").begin_object();
    fixed_object({"key", "value"}, [&](std::string_view key) {
      if (key == "value") return use(shape.others, false);
      out_.raw(R"({"type":"string","description":"Each key once."})");
    });
    out_.end_object();
  }

  void object(const Shape& shape) {
    std::vector<std::string_view> all;
    std::vector<std::string_view> required;
    const bool has_pairs = !shape.pairs_name.empty();
    const bool is_map = shape.members.empty() && shape.others.shape != nullptr && !has_pairs;
    if (!is_map || &shape == form_.root.shape) {
      out_.key("properties").begin_object();
      for (const Member& member : shape.members) {
        all.push_back(member.name);
        if (member.required) required.push_back(member.name);
        out_.key(member.name);
        use(member.slot, member.nullable, member.absence.shape);
      }
      if (has_pairs) {
        all.push_back(required.emplace_back(shape.pairs_name));
        out_.key(shape.pairs_name).begin_object();
        pairs(shape);
        out_.key("description").string("Further properties of this object; may be empty.").end_object();
      }
      out_.end_object();
    }
    end_of_object(all, required, shape.closed || has_pairs);
    if (shape.others.shape == nullptr || has_pairs) return;
    out_.key("additionalProperties");
    const Shape& values = *shape.others.shape;
    if (values.kind == Shape::Kind::any && values.annotations.empty() && shape.others.annotations.empty()) {
      out_.boolean(true);
    } else {
      use(shape.others, false);
    }
  }

  void array(const Shape& shape) {
    const bool positional = abilities_.tuples && !shape.parts.empty();
    if (positional) {
      out_.key("prefixItems").begin_array();
      for (const Slot& part : shape.parts) use(part, false);
      out_.end_array();
    }
    if (abilities_.tuples && shape.closed &&
        std::ranges::find(shape.constraints, Keyword::max_items, &Rule::keyword) == shape.constraints.end()) {
      out_.key("maxItems").integer(std::ssize(shape.parts));
    }
    out_.key("items");
    if (shape.others.shape != nullptr && (positional || shape.parts.empty())) return use(shape.others, false);
    if (positional) {
      out_.raw("{}");
      return;
    }
    Alternatives items;
    for (const Slot& part : shape.parts) flatten({part.shape, part.annotations}, items);
    if (shape.others.shape != nullptr) flatten({shape.others.shape, shape.others.annotations}, items);
    Types bare = 0;
    std::erase_if(items.branches, [&](const Branch& item) {
      const Shape& scalar = *item.shape;
      if (scalar.kind != Shape::Kind::scalar || !scalar.constraints.empty() || !scalar.choices.empty() ||
          !item.annotations.empty()) {
        return false;
      }
      return (std::exchange(bare, bare | scalar.type.set) & scalar.type.set) == scalar.type.set;
    });
    out_.begin_object();
    choice(std::move(items), {});
    out_.end_object();
  }

  std::string reference_to(const Shape& shape) {
    if (&shape == form_.root.shape && !form_.wrapped && abilities_.root_ref) return "#";
    std::string& name = names_[&shape];
    if (name.empty()) {
      name = shape.name.empty() ? "Value" : shape.name.substr(0, 60);
      std::ranges::replace_if(
          name, [](char c) { return c < '0' || c > 'z' || (c > '9' && c < 'A') || (c > 'Z' && c < 'a'); },
          '_');
      while (!taken_.insert(name).second) name += fmt::format("_{}", definitions_.size());
      definitions_.push_back(&shape);
    }
    return "#/$defs/" + name;
  }

  const Form& form_;
  const Abilities& abilities_;
  std::string text_;
  json::Writer out_{text_};
  std::vector<const Shape*> definitions_;
  std::unordered_map<const Shape*, std::string> names_;
  std::unordered_set<std::string> taken_;
};

}  // namespace

std::string write(const Form& form, const Abilities& abilities) { return FormWriter(form, abilities).run(); }

}  // namespace backstop::schema
