#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/failure.hpp"
#include "backstop/core/time.hpp"

namespace backstop::observe {

struct AttemptRecord {
  std::string target;  // provider/model
  // The target as the config spells it. Where that has a *, callers choose the model, without bound.
  std::string_view configured_target;
  Cure cure = Cure::none;
  std::optional<FailureKind> failure;
  bool cancelled = false;  // by a hang-up, or because a hedge won
  bool delivered = false;
  bool healed = false;
  int status = 0;    // the provider's
  Duration start{};  // since the request began
  Duration duration{};
  std::int64_t input_tokens = 0;
  std::int64_t output_tokens = 0;
  std::string note;  // Backstop's own words on the failure; holds no prompt, output or key
  std::vector<std::string> schema_paths;  // that were violated
  // Only while capturing, and only for a failed attempt.
  std::string detail;
  std::string output;
};

// All that is told of one request.
struct RequestRecord {
  std::string id;
  std::string_view dialect;
  std::string_view operation;
  std::string_view route;   // as the config spells it, "(direct)" for provider/model, empty if none took it
  std::string model;        // as the caller spelled it
  std::string_view client;  // the name of its key
  std::string trace_id;
  bool stream = false;
  int status = 0;  // 499 if the caller hung up
  Outcome outcome = Outcome::failed;
  std::string_view rejected;  // why it reached no provider, as a fixed word such as invalid_request
  Duration duration{};
  std::vector<AttemptRecord> attempts;
};

struct TargetHealth {
  std::string target;
  std::string_view circuit;  // closed, open or half_open
  int failures_in_a_row = 0;
};

}  // namespace backstop::observe
