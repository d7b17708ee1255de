#pragma once

#include <gtest/gtest.h>

#include "backstop/core/json.hpp"
#include "backstop/observe/observer.hpp"

namespace backstop::observe {

using namespace std::chrono_literals;

inline AttemptRecord good_attempt(std::string_view target, Cure cure = Cure::none) {
  return {.target = std::string(target),
          .configured_target = target,
          .cure = cure,
          .delivered = true,
          .status = 200,
          .duration = 10ms,
          .tokens = {.input = 100, .output = 10}};
}

inline AttemptRecord bad_attempt(std::string_view target, FailureKind kind, Cure cure = Cure::none) {
  AttemptRecord attempt = good_attempt(target, cure);
  attempt.delivered = false;
  attempt.failure = kind;
  return attempt;
}

inline RequestRecord request_of(Outcome outcome, std::vector<AttemptRecord> attempts,
                                std::string_view route = "classify") {
  return {.id = "req_1",
          .dialect = "openai",
          .operation = "generate",
          .route = route,
          .model = "classify",
          .status = outcome == Outcome::failed ? 502 : 200,
          .outcome = outcome,
          .duration = 20ms,
          .attempts = std::move(attempts)};
}

inline RequestRecord plain_request() { return request_of(Outcome::first_try, {good_attempt("a/m")}); }

inline json::Document parsed(std::string_view text) {
  json::Document document;
  const auto root = document.parse(text);
  EXPECT_TRUE(root) << text;
  return document;
}

}  // namespace backstop::observe
