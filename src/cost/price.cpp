#include "cost/price.hpp"

#include <algorithm>
#include <cmath>

namespace backstop::cost {
namespace {

using std::chrono::system_clock;

bool holds(const Tariff& tariff, system_clock::time_point when) {
  if (tariff.from && when < *tariff.from) return false;
  if (!tariff.hours) return true;
  const auto time_of_day = when - std::chrono::floor<std::chrono::days>(when);
  const auto [start, end] = *tariff.hours;
  if (end < start) return time_of_day >= start || time_of_day < end;
  return time_of_day >= start && time_of_day < end;
}

const Rates& rates_at(const Price& price, system_clock::time_point when) {
  const auto holding = std::find_if(price.tariffs.rbegin(), price.tariffs.rend(),
                                    [&](const Tariff& tariff) { return holds(tariff, when); });
  return holding != price.tariffs.rend() ? holding->rates : price.tariffs.front().rates;
}

// Adds up counts of tokens at their rates.
class Bill {
 public:
  explicit Bill(std::int64_t input_tokens) : input_tokens_(input_tokens) {}

  void add(std::int64_t count, const Rate& rate) {
    std::int64_t each = rate.picodollars;
    for (const Rate::Tier& tier : rate.tiers) {
      if (input_tokens_ > tier.above_input_tokens) each = tier.picodollars;
    }
    picodollars_ += static_cast<Wide>(std::max<std::int64_t>(count, 0)) * each;
  }

  // Moves a share out of `total`, if it has a rate of its own.
  void add_share(std::int64_t share, const std::optional<Rate>& rate, std::int64_t& total) {
    if (!rate || share <= 0) return;
    share = std::min(share, total);
    add(share, *rate);
    total -= share;
  }

  Money sum() const {
    return {static_cast<std::int64_t>(std::min<Wide>((picodollars_ + 500) / 1000, INT64_MAX))};
  }

 private:
  __extension__ using Wide = __int128;
  std::int64_t input_tokens_;
  Wide picodollars_ = 0;
};

}  // namespace

std::int64_t picodollars_per_token(double dollars_per_million) {
  constexpr double dearest = 1e9;
  return std::llround(std::min(dollars_per_million, dearest) * 1e6);
}

Money cost_of(const Tokens& tokens, const Price& price, system_clock::time_point when) {
  const Rates& rates = rates_at(price, when);
  Bill bill(tokens.input);
  std::int64_t input = std::max<std::int64_t>(tokens.input, 0);
  bill.add_share(tokens.cached_input, rates.cached_input, input);
  const std::int64_t before_writes = input;
  bill.add_share(tokens.cache_write_1h, rates.cache_write_1h, input);
  bill.add_share(tokens.cache_write - (before_writes - input), rates.cache_write, input);
  bill.add(input, rates.input);

  std::int64_t output = std::max<std::int64_t>(tokens.output, 0);
  bill.add_share(tokens.reasoning, rates.reasoning, output);
  bill.add(output, rates.output);
  return bill.sum() += rates.per_call;
}

}  // namespace backstop::cost
