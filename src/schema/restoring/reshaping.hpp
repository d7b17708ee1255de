#pragma once

#include <memory>
#include <optional>
#include <string>

#include "schema/cleaning/shape.hpp"
#include "schema/compiled.hpp"

namespace backstop::schema {

// What goes before a member's value in the caller's form. `gap` is all that the model wrote between the
// previous value and this one; it loses its comma if the members before it were dropped.
std::string_view member_lead(std::string_view gap, bool follows_another);
std::string pair_lead(json::Value key, bool follows_another);

// Turns a reply in the form that the provider was sent into the form that the caller asked for.
class Reshaping {
 public:
  Reshaping(std::shared_ptr<const Compiled> schema, Form form)
      : schema_(std::move(schema)), form_(std::move(form)) {}

  struct Restored {
    std::optional<std::string> text;  // nothing if there was nothing to undo
    std::optional<Violation> fault;   // JSON text that does not parse
  };
  // What is not in the sent form is left as it is.
  Restored restore(json::Value reply) const;
  std::string restore_part(const Shape& shape, json::Value part) const;
  bool is_in_sent_form(json::Value reply) const;

  const Form& form() const { return form_; }

 private:
  std::shared_ptr<const Compiled> schema_;  // the form points into it
  Form form_;
};

}  // namespace backstop::schema
