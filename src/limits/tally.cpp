#include "limits/tally.hpp"

#include <algorithm>

namespace backstop::limits {
namespace {

using config::Period;
using std::chrono::sys_seconds;

constexpr std::array periods{Period::hour, Period::day, Period::month};
constexpr std::array<std::string_view, 3> period_keys{"hour", "day", "month"};

constexpr Duration window_length = std::chrono::minutes(1);
constexpr Duration bucket_length = std::chrono::seconds(1);
constexpr std::int64_t largest_bucket = 1'000'000'000'000;

std::size_t index_of(Period period) { return static_cast<std::size_t>(period); }

}  // namespace

std::optional<std::int64_t> read_amount(json::Value value) {
  const auto amount = value.integer();
  return amount >= 0 && amount <= largest_amount ? amount : std::nullopt;
}

sys_seconds end_of(Period period, sys_seconds now) {
  using namespace std::chrono;
  if (period == Period::hour) return floor<hours>(now) + hours(1);
  if (period == Period::day) return floor<days>(now) + days(1);
  const year_month_day today(floor<days>(now));
  return sys_days((today.year() / today.month() + months(1)) / 1);
}

Spending::Sum Spending::in(Period period, sys_seconds now) const {
  const Sum& sum = sums_[index_of(period)];
  return now < sum.until ? sum : Sum();
}

void Spending::add_to(Period period, const Sum& more, sys_seconds now) {
  const Sum sum = in(period, now);
  sums_[index_of(period)] = {.until = now < sum.until ? sum.until : end_of(period, now),
                             .tokens = capped_sum(sum.tokens, more.tokens),
                             .nanodollars = capped_sum(sum.nanodollars, more.nanodollars)};
}

void Spending::add(const Usage& usage, sys_seconds now) {
  const Sum more{.tokens = usage.tokens, .nanodollars = usage.nanodollars};
  for (const Period period : periods) add_to(period, more, now);
}

void Spending::add(const Spending& other, sys_seconds now) {
  for (const Period period : periods) add_to(period, other.in(period, now), now);
}

Spending Spending::beyond(const Spending& other, sys_seconds now) const {
  Spending rest;
  for (const Period period : periods) {
    const Sum own = in(period, now);
    const Sum others = other.in(period, now);
    rest.sums_[index_of(period)] = {
        .until = own.until,
        .tokens = std::max<std::int64_t>(own.tokens - others.tokens, 0),
        .nanodollars = std::max<std::int64_t>(own.nanodollars - others.nanodollars, 0)};
  }
  return rest;
}

void Spending::write(json::Writer& out) const {
  out.begin_object();
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    out.key(period_keys[i]).begin_object().key("until").integer(sums_[i].until.time_since_epoch().count());
    out.key("tokens").integer(sums_[i].tokens).key("nanodollars").integer(sums_[i].nanodollars).end_object();
  }
  out.end_object();
}

std::optional<Spending> Spending::read(json::Value value) {
  Spending spending;
  for (std::size_t i = 0; i < period_keys.size(); ++i) {
    const json::Value sum = value[period_keys[i]];
    const auto until = read_amount(sum["until"]);
    const auto tokens = read_amount(sum["tokens"]);
    const auto nanodollars = read_amount(sum["nanodollars"]);
    if (!until || !tokens || !nanodollars) return std::nullopt;
    spending.sums_[i] = {
        .until = sys_seconds(std::chrono::seconds(*until)), .tokens = *tokens, .nanodollars = *nanodollars};
  }
  return spending;
}

void Window::add(std::int64_t amount, Time now) {
  if (amount == 0) return;
  if (buckets_.empty() || buckets_.back().until + bucket_length <= now + window_length)
    buckets_.push_back({.until = now + window_length});
  amount = std::min(amount, largest_bucket - buckets_.back().amount);
  buckets_.back().amount += amount;
  total_ += amount;
}

void Window::add(const Window& other) {
  buckets_.insert(buckets_.end(), other.buckets_.begin(), other.buckets_.end());
  std::ranges::sort(buckets_, {}, &Bucket::until);
  total_ += other.total_;
}

std::int64_t Window::total(Time now) {
  auto kept = buckets_.begin();
  for (; kept != buckets_.end() && kept->until <= now; ++kept) total_ -= kept->amount;
  buckets_.erase(buckets_.begin(), kept);
  return total_;
}

Duration Window::time_to_free(std::int64_t amount, Time now) const {
  for (const Bucket& bucket : buckets_) {
    amount -= bucket.amount;
    if (amount <= 0) return bucket.until - now;
  }
  return window_length;
}

void Window::write(json::Writer& out, Time now) const {
  out.begin_array();
  for (const Bucket& bucket : buckets_) {
    if (bucket.until <= now) continue;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(bucket.until - now);
    out.begin_array().integer(left.count()).integer(bucket.amount).end_array();
  }
  out.end_array();
}

Window Window::read(json::Value value, Time written) {
  Window window;
  for (const json::Value bucket : value) {
    const auto left = std::chrono::milliseconds(std::min<std::int64_t>(
        read_amount(bucket.at(0)).value_or(0), window_length / std::chrono::milliseconds(1)));
    const std::int64_t amount = std::min(read_amount(bucket.at(1)).value_or(0), largest_bucket);
    window.buckets_.push_back({.until = written + left, .amount = amount});
    window.total_ += amount;
  }
  std::ranges::sort(window.buckets_, {}, &Bucket::until);
  return window;
}

}  // namespace backstop::limits
