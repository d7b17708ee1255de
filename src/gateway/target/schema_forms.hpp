#pragma once

#include "gateway/request/payload.hpp"

namespace backstop::gateway {

// The forms in which one target gets a request's schemas, and the ladder of plainer ones.
class SchemaForms {
 public:
  SchemaForms(const Request& request, const Payload& payload, std::size_t target, bool native);

  // Starts from what the target took last time.
  void recall(state::TargetFacts& facts, Time now);
  // The target has taken the present forms.
  void remember(state::TargetFacts& facts, Time until) const;

  // Null where the caller gave no schema.
  const schema::Cleaned* response(const dialect::Quirks& quirks) const;
  const schema::Cleaned* tool(std::size_t index) const;
  schema::Profile response_profile(const dialect::Quirks& quirks) const;
  schema::Profile tool_profile() const { return tools_.value_or(first_for_tools_); }

  bool lowered() const { return lowered_; }
  bool any_sent(const dialect::Quirks& quirks) const;
  // Moves whatever `complaint` is about to its next form; false if there is none.
  bool lower(std::string_view complaint, const dialect::Quirks& quirks);

 private:
  const schema::Cleaned& response_in(schema::Profile profile) const;
  std::optional<schema::Profile> form_after(schema::Profile rejected, bool was_first, schema::Use use) const;
  bool lower_response(const dialect::Quirks& quirks);
  bool lower_tools();
  std::size_t hash_with_context(std::size_t schemas) const;
  std::size_t response_hash() const;
  std::size_t tools_hash() const;

  const Request* request_;
  const Payload* payload_;
  bool native_;
  schema::Profile first_;
  schema::Profile first_for_tools_;
  // Unset while the first form is in use.
  std::optional<schema::Profile> response_;
  std::optional<schema::Profile> tools_;
  bool lowered_ = false;
};

}  // namespace backstop::gateway
