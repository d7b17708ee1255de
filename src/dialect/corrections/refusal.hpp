#pragma once

#include <functional>
#include <optional>

#include "backstop/dialect/request.hpp"
#include "dialect/corrections/complaint.hpp"

namespace backstop::dialect {

// A refused attempt, as the corrections see it.
struct Refusal {
  const Failure& failure;
  Complaint complaint;
  const RequestView& request;
  const Changes& sent;
  bool translated = false;
  // The caller named this very model, so what it refuses of the caller's settings is news to the caller.
  bool chosen = false;
};

using AltersRequest = std::function<bool(const Quirks&)>;

// If a setting was refused that the request can do without.
std::optional<Correction> without_setting(const Refusal& refusal, const AltersRequest& alters);
// If the token limit was refused: for its spelling, as more than the model writes, or for leaving no room.
std::optional<Correction> corrected_limit(const Refusal& refusal);

}  // namespace backstop::dialect
