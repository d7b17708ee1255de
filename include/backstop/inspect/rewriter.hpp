#pragma once

#include <map>
#include <span>

#include "backstop/inspect/inspect.hpp"

namespace backstop::inspect {

// Where a piece of a part stands in a provider's bytes.
struct Site {
  enum class Holds { piece, whole, signature };
  std::size_t offset = 0;
  std::size_t size = 0;
  std::size_t choice = 0;
  std::size_t part = 0;
  Holds holds = Holds::piece;
  bool quoted = true;  // as a JSON string, not as JSON itself
};

// Appends, in order of offset, the sites of events that were decoded from `data`.
void find_sites(std::span<const dialect::Event> events, std::string_view data, std::vector<Site>& sites);

// Makes amendments in a provider's own bytes, so that all else in them reaches the caller as it came.
class Rewriter {
 public:
  // `already_sent` is how much of the amended text the caller has.
  void add(const Amendment& amendment, std::size_t already_sent);
  // For a body, or for each frame in turn: a part's first piece gets all its text, and the others none.
  std::string rewrite(std::string_view data, std::span<const Site> sites);

 private:
  struct Pending {
    const Amendment* amendment;
    std::string_view unsent;
  };
  std::map<std::pair<std::size_t, std::size_t>, Pending> pending_;  // by choice and part
};

}  // namespace backstop::inspect
