#pragma once

#include "gateway/attempt/attempt.hpp"
#include "gateway/target/turn.hpp"

// What the way in which an attempt ended means.
namespace backstop::gateway {

// Passes on to the target what the failure teaches, and says what could be done about it.
policy::FailedAttempt assess_failure(Attempt& attempt, Target& target, Turn& turn, bool ended_by_deadline,
                                     Time now);

// For the attempt that is delivered. `resumed`: some of the caller's text came after a seam.
Outcome outcome_of(const Attempt& attempt, bool resumed);

}  // namespace backstop::gateway
