#pragma once

#include "backstop/core/json_writer.hpp"
#include "dialect/common/prompt.hpp"

namespace backstop::dialect {

// What every writer of a translated request keeps. A writer notes a fault and goes on, so that it need not
// check after every step.
class BasicRequestWriter {
 protected:
  BasicRequestWriter(const Conversation& conversation, const Changes& changes, Prompt::Api api)
      : prompt_(conversation, changes, api),
        changes_(changes),
        fault_(prompt_.obstacle()),
        body_(prompt_.buffer()) {}

  // Closes the request's object.
  Result<std::string> finish() {
    out_.end_object();
    if (fault_) return *fault_;
    return std::move(body_);
  }

  const Prompt prompt_;
  const Changes& changes_;
  std::optional<Error> fault_;
  std::string body_;
  json::Writer out_{body_};
};

}  // namespace backstop::dialect
