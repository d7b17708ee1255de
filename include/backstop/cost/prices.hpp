#pragma once

#include <chrono>
#include <memory>
#include <string_view>

#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"
#include "backstop/cost/money.hpp"
#include "backstop/cost/tokens.hpp"

namespace backstop::cost {

// What one model charges.
struct Price;
Money cost_of(const Tokens& tokens, const Price& price, std::chrono::system_clock::time_point when);

// The prices of a config: its `prices`, then its `prices_file`. Safe to share between threads.
class PriceBook {
 public:
  // An error names the file and what is wrong in it.
  static Result<PriceBook> load(const config::Settings& settings);

  // Null if the price is unknown; else valid as long as the book. `provider` is in Settings::providers.
  // Answers are remembered, so that it costs one hash look-up.
  const Price* find(std::size_t provider, std::string_view model) const;
  bool empty() const { return contents_ == nullptr; }

 private:
  struct Contents;
  std::shared_ptr<Contents> contents_;
};

}  // namespace backstop::cost
