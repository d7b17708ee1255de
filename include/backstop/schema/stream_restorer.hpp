#pragma once

#include <memory>

#include <string_view>

#include "backstop/schema/schema.hpp"

namespace backstop::schema {

// Undoes a reshaping while the model is still writing, so that a caller can be sent partial objects.
// It takes every reshaping: a part that cannot be read until it is complete (JSON text in a string, a union
// of objects that look alike) is held back until then, and so is output that does not begin as JSON.
// What it gives is the beginning of what check() makes of the whole output, unless healing changes that.
class StreamRestorer {
 public:
  explicit StreamRestorer(std::shared_ptr<const Reshaping> reshaping);  // a Cleaned's, not null
  StreamRestorer(StreamRestorer&&) noexcept;
  StreamRestorer& operator=(StreamRestorer&&) noexcept;
  ~StreamRestorer();

  // Takes the next piece of the model's output, and gives what follows in the caller's form. That may be
  // empty, and is valid until the next call.
  std::string_view feed(std::string_view piece);

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace backstop::schema
