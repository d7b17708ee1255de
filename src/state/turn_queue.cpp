#include "backstop/state/turn_queue.hpp"

#include <algorithm>

namespace backstop::state {

std::optional<Ticket> TurnQueue::try_turn(Throttle& throttle, std::int64_t tokens, Time now) {
  if (places_.empty() && throttle.next_turn(now) <= now) return throttle.take_turn(tokens, now);
  throttle.note_demand();
  return std::nullopt;
}

Duration TurnQueue::least_wait(const Throttle& throttle, const Waiter& waiter, Time now) const {
  const auto own = lines_.find(waiter.client);
  const std::size_t rounds = 1 + (own == lines_.end() || waiter.is_retry ? 0 : own->second.entries.size());
  std::size_t ahead = 0;
  for (const auto& [client, line] : lines_) ahead += std::min(line.entries.size(), rounds);
  const std::int64_t tokens_each = places_.empty() ? 0 : tokens_ / std::ssize(places_);
  return throttle.least_wait(ahead, tokens_each * static_cast<std::int64_t>(ahead), now);
}

TurnQueue::Place TurnQueue::join(Waiter waiter) {
  const auto [found, is_new] = lines_.try_emplace(waiter.client);
  Line& line = found->second;
  if (is_new) line.in_rotation = rotation_.insert(rotation_.end(), waiter.client);
  tokens_ += waiter.tokens;
  const auto before = waiter.is_retry ? line.entries.begin() : line.entries.end();
  places_.emplace(next_place_, line.entries.insert(before, {next_place_, std::move(waiter)}));
  return next_place_++;
}

void TurnQueue::leave(Place place) {
  const auto found = places_.find(place);
  if (found == places_.end()) return;
  const auto entry = found->second;
  const auto line = lines_.find(entry->waiter.client);
  tokens_ -= entry->waiter.tokens;
  places_.erase(found);
  line->second.entries.erase(entry);
  if (!line->second.entries.empty()) return;
  rotation_.erase(line->second.in_rotation);
  lines_.erase(line);
}

std::vector<TurnQueue::Turn> TurnQueue::take_due(Throttle& throttle, Time now) {
  std::vector<Turn> turns;
  while (!rotation_.empty() && throttle.next_turn(now) <= now) {
    Entry& first = lines_.at(rotation_.front()).entries.front();
    turns.push_back({throttle.take_turn(first.waiter.tokens, now), std::move(first.waiter.on_turn)});
    rotation_.splice(rotation_.end(), rotation_, rotation_.begin());
    leave(first.place);
  }
  if (!rotation_.empty()) throttle.note_demand();
  return turns;
}

std::optional<Time> TurnQueue::claim_alarm(Throttle& throttle, Time now) {
  if (places_.empty()) return std::nullopt;
  const Time next = throttle.next_turn(now);
  const bool is_covered = alarm_ > now && alarm_ <= next;
  if (next == Time::max() || is_covered) return std::nullopt;
  alarm_ = next;
  return next;
}

}  // namespace backstop::state
