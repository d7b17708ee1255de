#include "gateway/attempt/provider_headers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

std::optional<Duration> retry_after_in(const net::Headers& headers) {
  if (const auto thousandfold = parse_duration(headers.get("retry-after-ms"))) return *thousandfold / 1000;
  const std::string value(headers.get("retry-after"));
  if (const auto seconds = parse_duration(value)) return seconds;
  std::tm date{};
  if (strptime(value.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) == nullptr) return std::nullopt;
  constexpr std::time_t a_year = 365 * 86400;
  return std::chrono::seconds(std::clamp<std::time_t>(timegm(&date) - std::time(nullptr), 0, a_year));
}

// One of a provider's rate limits, as its headers give it.
struct StatedAllowance {
  std::optional<std::int64_t> limit;
  std::optional<std::int64_t> remaining;
  std::optional<Duration> full_in;

  bool nearly_spent() const { return remaining && *remaining <= limit.value_or(0) / 10; }
};

StatedAllowance allowance_in(const net::Headers& headers, std::string_view unit) {
  const auto value = [&](std::string_view field) {
    const std::string_view openai = headers.get(fmt::format("x-ratelimit-{}-{}", field, unit));
    return openai.empty() ? headers.get(fmt::format("anthropic-ratelimit-{}-{}", unit, field)) : openai;
  };
  // Anthropic's reset is a date, to the second, which is too coarse to give a rate.
  return {parse_integer(value("limit")), parse_integer(value("remaining")), parse_duration(value("reset"))};
}

}  // namespace

state::RateLimitSignal rate_limit_signal_in(const net::Headers& headers) {
  state::RateLimitSignal signal{.retry_after = retry_after_in(headers)};
  const StatedAllowance requests = allowance_in(headers, "requests");
  if (!requests.nearly_spent()) {
    signal.about_tokens = allowance_in(headers, "tokens").nearly_spent() ||
                          allowance_in(headers, "input-tokens").nearly_spent();
  } else if (requests.limit > requests.remaining && requests.full_in > Duration()) {
    signal.requests_per_second = static_cast<double>(*requests.limit - *requests.remaining) /
                                 std::chrono::duration<double>(*requests.full_in).count();
  }
  return signal;
}

std::string informative_lines(const net::Headers& headers) {
  std::string lines;
  for (std::size_t i = 0; i < headers.size(); ++i) {
    const auto [name, value] = headers[i];
    if (name == "x-request-id" || name == "request-id" || name == "openai-processing-ms" ||
        name.starts_with("x-ratelimit-") || name.starts_with("anthropic-ratelimit-")) {
      net::append_header(lines, name, value);
    }
  }
  return lines;
}

}  // namespace backstop::gateway
