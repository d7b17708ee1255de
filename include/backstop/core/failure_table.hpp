#pragma once

#include "backstop/core/failure.hpp"

namespace backstop {

// Where the cause of a failure most likely lies.
enum class Blame {
  nobody,    // no call was made
  provider,  // or the way to it, or the account
  request,   // in the provider's view, whose status and error are then the caller's
  model,
};

// All that follows from the kind of a failure.
struct FailureRow {
  enum Trait : unsigned {
    feeds_circuit = 1,
    budgeted = 2,   // its retries count against the retry budget
    resumable = 4,  // a live stream that it ends can be carried on
  };
  bool has(Trait trait) const { return (traits & trait) != 0; }

  FailureKind kind;
  std::string_view name;
  FailureClass failure_class;
  int status;  // for the caller, if nothing cures it
  Cure cure;   // the default reaction; `fallback` is the next target, and `none` delivers the reply
  Blame blame;
  unsigned traits = 0;
};

const FailureRow& row_of(FailureKind kind);

}  // namespace backstop
