#pragma once

#include "backstop/inspect/inspect.hpp"

namespace backstop::inspect {

// Gives a reply that has ended the form in which the caller expects it, and sets `rewritten` if that changes
// it. Of a streamed reply, what may have been relayed stays where it is.
void normalize(dialect::Reply& reply, const Expectation& expectation);

// Whether commentary goes to the caller as reasoning. Other dialects have no place for it, and would join it
// to the answer. Only before a tool call does it pass as text.
inline bool hides_commentary(const Expectation& expectation) {
  const dialect::RequestView& request = *expectation.request;
  return expectation.translated && (request.format != dialect::Format::text || request.tools.empty());
}

// Mends the arguments and ids of a choice's calls, and drops one that came twice. True if it changed any.
bool normalize_calls(dialect::Choice& choice, const dialect::RequestView& request);

}  // namespace backstop::inspect
