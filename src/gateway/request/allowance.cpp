#include "gateway/request/allowance.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "gateway/report/metering.hpp"

namespace backstop::gateway {
namespace {

using limits::Meter;

constexpr std::array<std::string_view, limits::meters.size()> remainder_headers{
    "x-backstop-remaining-budget-usd: ", "x-backstop-remaining-budget-tokens: ",
    "x-backstop-remaining-requests: ", "x-backstop-remaining-tokens: ", "x-backstop-remaining-concurrent: "};
constexpr std::array<std::string_view, limits::meters.size()> meter_units{
    "dollars", "tokens", "requests a minute", "tokens a minute", "requests at once"};

void append_amount(std::string& text, Meter meter, std::int64_t amount) {
  if (meter == limits::budget_usd) {
    text += cost::to_string(cost::Money{amount});
  } else {
    const fmt::format_int digits(amount);
    text.append(digits.data(), digits.size());
  }
}

// Nearly every call asks for the same time as the one before.
const std::string& reset_text(std::chrono::sys_seconds time) {
  thread_local std::chrono::sys_seconds last;
  thread_local std::string text;
  if (std::exchange(last, time) != time)
    text = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
  return text;
}

// `may_see` is false for a limited key, which is not told the figures of all traffic.
Rejection rejection_for(const limits::Refused& refused, bool may_see) {
  const Meter meter = refused.meter;
  std::string subject = fmt::format("{} {}", refused.for_all_traffic ? "The shared" : "This key's",
                                    limits::is_budget(meter) ? "budget" : "limit");
  if (may_see) {
    append_amount(subject += " of ", meter, *refused.balance.limits[meter]);
    subject.append(" ") += meter_units[meter];
  } else if (!limits::is_budget(meter)) {
    subject.append(" on ") += meter_units[meter];
  }

  using Cause = limits::Refused::Cause;
  if (refused.cause == Cause::used_up && limits::is_budget(meter)) {
    // LangChain stops retrying at the words "will reset at".
    const bool is_spent = refused.balance.remaining[meter] == 0;
    return {.status = 429,
            .code = "budget_exceeded",
            .message = fmt::format("{} {}. It will reset at {}.", subject,
                                   is_spent ? "is spent" : "has too little left for this request",
                                   reset_text(refused.balance.budget_resets))};
  }
  std::string_view state = "is reached";
  if (refused.cause == Cause::no_store) state = "cannot be checked while the store is unavailable";
  if (refused.cause == Cause::held) state = "is taken up by requests in flight";
  const auto wait =
      std::max(std::chrono::ceil<std::chrono::seconds>(refused.retry_after), std::chrono::seconds(1));
  return {.status = 429,
          .code = "client_rate_limited",
          .message = fmt::format("{} {}. Try again in {}s.", subject, state, wait.count()),
          .retry_after = wait};
}

std::string_view client_name(const Request& request) {
  return request.caller.client != nullptr ? std::string_view(request.caller.client->name) : "";
}

bool counts_dollars(const std::optional<config::Budget>& budget) { return budget && budget->micro_usd; }

}  // namespace

bool Allowance::is_needed(const Request& request) {
  const config::Settings& settings = request.setup().settings;
  const config::Client* client = request.caller.client;
  return request.setup().limiter && (settings.budget || settings.rate_limits.any() ||
                                     (client != nullptr && (client->budget || client->limits.any())));
}

Allowance::~Allowance() {
  if (is_open_) request_.setup().limiter->settle(admission_, {});
}

void Allowance::ask(const Payload& payload, std::weak_ptr<void> owner, Answer answer) {
  if (const auto unpriced = measure(payload)) {
    answer(unpriced);
    return;
  }
  admission_.patience = request_.policies.front().queue.value_or(Duration());
  admission_.arrived = Clock::now();
  owner_ = std::move(owner);
  answer_ = std::move(answer);
  try_admission();
}

std::optional<Rejection> Allowance::measure(const Payload& payload) {
  const bool embeds = request_.operation() == dialect::Operation::embed;
  if (request_.passes_through() || !(request_.generates() || embeds)) return std::nullopt;
  limits::Demand& demand = admission_.demand;
  const dialect::RequestView& view = payload.view;
  demand.input_tokens = estimate_input_tokens(view.body);
  if (embeds) {
    demand.max_output_tokens = 0;
  } else if (view.max_tokens > 0) {
    demand.max_output_tokens =
        std::min<std::int64_t>(*view.max_tokens, INT32_MAX) * std::clamp<std::int64_t>(view.choices, 1, 128);
  } else {
    demand.max_output_tokens = request_.policies.front().max_output_tokens.ceiling;
  }

  const Setup& setup = request_.setup();
  const config::Client* client = request_.caller.client;
  if (!counts_dollars(setup.settings.budget) && (client == nullptr || !counts_dollars(client->budget)))
    return std::nullopt;
  // Any target of the chain may be the one that answers.
  const auto now = std::chrono::system_clock::now();
  for (const policy::Target& target : request_.chain.targets) {
    const cost::Price* price = setup.prices.find(target.provider, target.model);
    if (price == nullptr) {
      return Rejection{
          .status = 403,
          .code = "forbidden",
          .message = fmt::format("{}/{} has no price, so a budget in dollars cannot count it. Use "
                                 "another model, or add this one to `prices`.",
                                 setup.settings.providers[target.provider].name, target.model),
          .param = "model"};
    }
    constexpr std::int64_t sample = 1000;
    const auto per_sample = static_cast<double>(cost::cost_of({.output = sample}, *price, now).nanodollars);
    demand.nanodollars_per_output_token = std::max(demand.nanodollars_per_output_token, per_sample / sample);
    demand.input_nanodollars = std::max(
        demand.input_nanodollars, cost::cost_of({.input = demand.input_tokens}, *price, now).nanodollars);
  }
  return std::nullopt;
}

void Allowance::try_admission() {
  const limits::Decision decision =
      request_.setup().limiter->admit(client_name(request_), admission_, balances_);
  const auto* refused = std::get_if<limits::Refused>(&decision);
  is_open_ = refused == nullptr;
  if (const auto* waiting = std::get_if<limits::Waiting>(&decision)) {
    timer_.set(waiting->ask_again, owner_, [this] { try_admission(); });
  } else if (refused != nullptr) {
    answer_(rejection_for(*refused,
                          !refused->for_all_traffic || observe::Viewer(request_.caller.client).sees_all()));
  } else {
    answer_(std::nullopt);
  }
}

std::string Allowance::headers() const {
  const bool sees_all = observe::Viewer(request_.caller.client).sees_all();
  const limits::Balance& balance = sees_all ? balances_.all_traffic : balances_.own;
  std::string lines;
  lines.reserve(320);
  for (const Meter meter : limits::meters) {
    if (!balance.limits[meter]) continue;
    append_amount(lines += remainder_headers[meter], meter, balance.remaining[meter]);
    lines += "\r\n";
  }
  if (balance.limits[limits::budget_usd] || balance.limits[limits::budget_tokens])
    lines.append("x-backstop-budget-reset: ").append(reset_text(balance.budget_resets)) += "\r\n";
  return lines;
}

bool Allowance::cover_call(const observe::RequestRecord& record) {
  if (request_.setup().settings.store.on_outage != config::OnOutage::refuse) return true;
  // A call that has failed counts for what it used, and any other for its estimate.
  limits::Usage used;
  std::int64_t calls = calls_covered_ + 1;
  for (const observe::AttemptRecord& attempt : record.attempts) {
    if (!attempt.call_failed()) continue;
    used.tokens += attempt.tokens.total();
    used.nanodollars = (cost::Money{used.nanodollars} += attempt.cost.value_or(cost::Money())).nanodollars;
    --calls;
  }
  const bool is_within_hold = calls <= 1 && used.tokens == 0;
  if (!is_within_hold && !request_.setup().limiter->cover(admission_, used, calls)) return false;
  ++calls_covered_;
  return true;
}

void Allowance::settle(const observe::RequestRecord& record) {
  timer_.cancel();
  if (!std::exchange(is_open_, false)) return;
  const observe::Spending spending = observe::spending_of(record);
  request_.setup().limiter->settle(
      admission_, {.tokens = spending.tokens.total(),
                   .nanodollars = spending.priced.nanodollars,
                   .answered = record.outcome != Outcome::failed && spending.tokens.output > 0});
}

}  // namespace backstop::gateway
