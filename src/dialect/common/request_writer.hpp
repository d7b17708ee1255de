#pragma once

#include <span>

#include "backstop/core/json_writer.hpp"
#include "dialect/common/prompt.hpp"

namespace backstop::dialect {

void write_text(json::Writer& out, const Text& text);
// The text blocks among `blocks`, as one string.
void write_texts(json::Writer& out, std::span<const Block> blocks, std::string_view separator);
void write_description(json::Writer& out, const Tool& tool);  // the member, if there is one
bool is_blank(const Text& text);

// In place of a result that has no content, where one must have some.
inline constexpr std::string_view no_output = "(no output)";

// What every writer of a translated request keeps. A writer notes a fault and goes on, so that it need not
// check after every step.
class BasicRequestWriter {
 protected:
  BasicRequestWriter(const Conversation& conversation, const Changes& changes, Id dialect, Prompt::Api api)
      : prompt_(conversation, changes, dialect, api),
        changes_(changes),
        fault_(prompt_.obstacle()),
        body_(prompt_.buffer()) {}

  // As an object. Text that is none is kept as a string inside one.
  void write_call_arguments(json::Writer& out, const Block& call);
  void write_call_id(std::string_view key, const Block& block);
  // Closes the request's object.
  Result<std::string> finish();

  const Prompt prompt_;
  const Changes& changes_;
  std::optional<Error> fault_;
  std::string body_;
  json::Writer out_{body_};
  json::Document scratch_;  // for JSON inside strings; one for all, so that its memory is reused
};

}  // namespace backstop::dialect
