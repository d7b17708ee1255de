#include "limits/provider_share.hpp"

#include <algorithm>
#include <cmath>

#include "limits/tally.hpp"

namespace backstop::limits {

using namespace std::chrono_literals;

Time ProviderShare::next_update() const { return table_.last_update() + (own_.calls > 0 ? 50ms : 250ms); }

std::int64_t ProviderShare::fair_calls(std::int64_t limit) const {
  const std::int64_t all = own_.calls + others_.calls;
  if (all <= limit) return own_.calls + (limit - all) / replicas_;
  const double part = static_cast<double>(own_.calls) / static_cast<double>(all);
  const auto fair = static_cast<std::int64_t>(std::ceil(part * static_cast<double>(limit)));
  // With fewer calls than replicas, they take turns.
  const bool gives_way = others_.starved_ms > std::max<std::int64_t>(own_.starved_ms, 250);
  return gives_way ? std::max<std::int64_t>(fair - 1, 0) : fair;
}

TableUpdate ProviderShare::update(state::StatedLimits& limits, std::size_t queued, Time now) {
  const state::StatedLimits::Load load = limits.take_load();
  const double elapsed = std::chrono::duration<double>(now - table_.last_update()).count();
  recent_pace_ = recent_pace_ * std::exp(-elapsed) + load.seconds_used;  // over about a second
  if (queued == 0 || load.in_flight > 0 || load.calls > 0) last_served_ = now;
  own_ = {.pace = recent_pace_ + static_cast<double>(queued) * load.seconds_per_call,
          .calls = load.in_flight + static_cast<std::int64_t>(queued),
          .starved_ms = (now - last_served_) / 1ms};

  if (const auto limit = limits.stated().concurrent) {
    state::StatedLimits::Share share = limits.share();
    const std::int64_t room = std::max(*limit - others_.claimed_calls, share.calls);
    usable_calls_ = std::min(fair_calls(*limit), room);
    own_.claimed_calls = std::max(usable_calls_, load.in_flight);
    share.calls = std::min(share.calls, usable_calls_);
    limits.set_share(share, now);
  }

  std::string text;
  json::Writer out(text);
  out.begin_object().key("pace").number(own_.pace).key("calls").integer(own_.calls);
  out.key("claimed_calls")
      .integer(own_.claimed_calls)
      .key("starved_ms")
      .integer(own_.starved_ms)
      .end_object();
  return table_.update(std::move(text), now);
}

void ProviderShare::merge(const TableChanges& changes, state::StatedLimits& limits, Time now) {
  table_.merge(changes, now);
  others_ = {};
  replicas_ = 1;
  json::Document document;
  for (const auto& [replica, peer] : table_.peers()) {
    if (peer.alive_until <= now || !document.parse(peer.text) || document.root()["left"]) continue;
    const auto amount = [&](std::string_view key) { return read_amount(document.root()[key]).value_or(0); };
    ++replicas_;
    others_.pace += std::clamp(document.root()["pace"].number().value_or(0), 0.0, 1e9);
    others_.calls = capped_sum(others_.calls, amount("calls"));
    others_.claimed_calls = capped_sum(others_.claimed_calls, amount("claimed_calls"));
    others_.starved_ms = std::max(others_.starved_ms, amount("starved_ms"));
  }

  state::StatedLimits::Share share = limits.share();
  const double all = own_.pace + others_.pace;
  const double pace = all > 1 ? own_.pace / all : own_.pace + (1 - all) / static_cast<double>(replicas_);
  share.pace = std::max(pace, 0.001);
  if (const auto limit = limits.stated().concurrent)
    share.calls = std::min(usable_calls_, std::max(*limit - others_.claimed_calls, share.calls));
  limits.set_share(share, now);
}

void ProviderShare::on_outage(state::StatedLimits& limits, Time now) const {
  const std::int64_t calls = limits.stated().concurrent.value_or(0) / replicas_;
  limits.set_share(state::StatedLimits::Share{.pace = 1 / static_cast<double>(replicas_),
                                              .calls = std::max<std::int64_t>(calls, 1)},
                   now);
}

}  // namespace backstop::limits
