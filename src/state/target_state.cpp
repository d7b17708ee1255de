#include "backstop/state/target_state.hpp"

#include <fmt/format.h>

#include <bit>
#include <boost/container_hash/hash.hpp>

#include "backstop/core/hash.hpp"

namespace backstop::state {

bool Circuits::blocks(std::string_view route, Time now) const {
  const auto own = by_route_.find(route);
  return shared_.blocks(now) || (own != by_route_.end() && own->second.blocks(now));
}

void Circuits::admit(std::string_view route, Time now, const config::Breaker& breaker) {
  shared_.admit(now, breaker);
  if (const auto own = by_route_.find(route); own != by_route_.end()) own->second.admit(now, breaker);
}

void Circuits::succeeded(std::string_view route) {
  shared_.succeeded();
  if (const auto own = by_route_.find(route); own != by_route_.end()) by_route_.erase(own);
}

Circuit& Circuits::fed_by(FailureKind kind, std::string_view route) {
  return kind == FailureKind::timeout ? by_route_[std::string(route)] : shared_;
}

const Circuit& Circuits::worst() const {
  const auto badness = [](const Circuit& circuit) {
    return std::pair(circuit.is_open(), circuit.failures_in_a_row());
  };
  const Circuit* worst = &shared_;
  for (const auto& [route, circuit] : by_route_) {
    if (badness(circuit) > badness(*worst)) worst = &circuit;
  }
  return *worst;
}

// A batch's schema often fixes its array's length. Were each length a kind of its own, none would ever have a
// history, so of `minItems` and `maxItems` only the number of digits counts.
std::size_t RequestKind::schema_class_of(std::string_view schema) {
  std::size_t sum = 0;
  while (!schema.empty()) {
    const std::size_t bound = schema.find_first_not_of("Items\": ", schema.find("Items\""));
    const std::string_view before = schema.substr(0, bound);
    schema.remove_prefix(before.size());
    const std::size_t digits = std::min(schema.find_first_not_of("0123456789"), schema.size());
    schema.remove_prefix(digits);
    boost::hash_combine(sum, hash_of(before) + digits);
  }
  return sum;
}

// Class 0 is under 4 KB, and each further one is four times as large.
int RequestKind::size_class_of(std::size_t bytes) {
  return (static_cast<int>(std::bit_width(bytes / 4096)) + 1) / 2;
}

std::size_t RequestKind::hash() const {
  std::size_t sum = std::hash<std::string_view>()(route);
  boost::hash_combine(sum, schema);
  boost::hash_combine(sum,
                      std::tuple(generates, streamed, has_tools, size_class, static_cast<int>(effort), slow));
  return sum;
}

std::string RequestKind::describe() const {
  std::string text = fmt::format("{}, under {} KB",
                                 streamed    ? "stream"
                                 : generates ? "no stream"
                                             : "no generation",
                                 4ULL << (2 * size_class));
  if (schema != 0) text += fmt::format(", schema {:04x}", schema & 0xffffU);
  if (has_tools) text += ", tools";
  if (effort != dialect::Effort::unset) text += fmt::format(", effort {}", static_cast<int>(effort) - 1);
  if (slow) text += ", slow";
  return text;
}

SilenceModel& SilenceModels::of(const RequestKind& kind) {
  const std::size_t key = kind.hash();
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    constexpr std::size_t most_kinds = 128;
    if (entries_.size() >= most_kinds) evict();
    const auto cold = kind.slow ? std::nullopt : std::optional(cold_hedge_delay(kind.streamed));
    found =
        entries_
            .emplace(key, Entry{std::string(kind.route), kind.describe(), {Silences(cold), Silences(cold)}})
            .first;
  }
  found->second.last_used = ++uses_;
  return found->second.model;
}

// A caller whose every request is of a new kind must not push out what others have taught.
void SilenceModels::evict() {
  const auto worth = [](const auto& item) {
    constexpr std::uint64_t established = 8;
    return std::pair(item.second.model.before_output.count() >= established, item.second.last_used);
  };
  auto victim = std::ranges::min_element(entries_, {}, worth);
  const auto established =
      std::ranges::count_if(entries_, [&](const auto& item) { return worth(item).first; });
  // But new kinds keep some room in which to become established.
  if (established > std::ssize(entries_) * 3 / 4)
    victim = std::ranges::min_element(entries_, {}, [](const auto& item) { return item.second.last_used; });
  entries_.erase(victim);
}

std::shared_ptr<RatePacer> TargetState::pacer_for_key(std::string_view callers_key, Time now) {
  const std::size_t key = std::hash<std::string_view>()(callers_key);
  const auto pacers = pacers_by_key_.lock();
  if (const auto found = pacers->find(key); found != pacers->end()) return found->second;
  constexpr std::size_t most_keys = 1024;
  if (pacers->size() >= most_keys) {
    std::erase_if(pacers.value, [&](const auto& entry) {
      return !entry.second->with_throttle([&](const RateController& rate) { return rate.paced(now); });
    });
    if (pacers->size() >= most_keys) pacers->erase(pacers->begin());
  }
  return pacers->emplace(key, std::make_shared<RatePacer>()).first->second;
}

Pace TargetState::pace(Time now) {
  Pace sum{.queued = waiting_for_limits};
  const auto add = [&](RatePacer& one) {
    one.with_throttle([&](const RateController& rate) {
      if (const auto requests = rate.requests_per_second(now))
        sum.requests_per_second = sum.requests_per_second.value_or(0) + *requests;
      if (const auto tokens = rate.tokens_per_second(now))
        sum.tokens_per_second = sum.tokens_per_second.value_or(0) + *tokens;
    });
    sum.queued += one.lock().queue.size();
  };
  add(pacer);
  const auto pacers = pacers_by_key_.lock();
  for (const auto& [key, own] : pacers.value) add(*own);
  return sum;
}

}  // namespace backstop::state
