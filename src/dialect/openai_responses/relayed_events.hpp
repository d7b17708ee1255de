#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backstop/core/frames.hpp"
#include "backstop/dialect/reply.hpp"

namespace backstop::dialect::openai_responses {

// Remembers where a relayed stream stands, in case Backstop has to write the rest of it. Few streams come to
// that, so nothing is parsed until then.
class RelayedEvents {
 public:
  struct Position {
    std::string response_id;
    std::optional<std::int64_t> created;
    std::string done_items;       // as the provider wrote them, with commas between them
    std::int64_t next_index = 0;  // of the open item, or else of the next
    // A message or reasoning that has been announced and is not done.
    std::optional<PartKind> open_kind;
    std::string open_id;
    std::int64_t pieces = 0;  // of its content or summary, announced so far
    bool piece_is_open = false;
  };

  void note(const Frame& frame);
  Position position() const;

 private:
  std::vector<std::string> events_;  // those that open or close something
};

}  // namespace backstop::dialect::openai_responses
