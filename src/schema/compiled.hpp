#pragma once

#include <memory>

#include <optional>

#include "schema/graph/graph.hpp"
#include "schema/validation/validator.hpp"

namespace backstop::schema {

// A caller's schema, read once.
class Compiled {
 public:
  Compiled(std::string_view text, Syntax syntax);

  std::string_view text() const { return given_text_ ? *given_text_ : document_.text(); }
  json::Value root() const { return document_.root(); }
  const Graph& graph() const { return graph_; }
  const Validator& validator() const { return *validator_; }
  std::size_t bytes() const;
  Syntax syntax() const { return syntax_; }
  // For a Gemini typed schema that Gemini would accept as it is: its text. Else empty.
  const std::string& legal_typed_text() const { return legal_typed_text_; }

 private:
  Syntax syntax_;
  json::Document document_;
  std::optional<std::string> given_text_;  // if the document holds another
  Graph graph_;
  std::string legal_typed_text_;
  std::unique_ptr<Validator> validator_;
};

Cleaned clean(const std::shared_ptr<const Compiled>& schema, Use use, CleanOptions options);

std::string compact(json::Value value);

}  // namespace backstop::schema
