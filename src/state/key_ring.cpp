#include "backstop/state/key_ring.hpp"

namespace backstop::state {
namespace {

std::size_t key_and_model(std::size_t key, std::string_view model) {
  return std::hash<std::string_view>()(model) + key;
}

}  // namespace

Time KeyRing::usable_from(std::size_t key, std::string_view model, Time now) {
  if (resting_.empty()) return now;
  Time from = now;
  for (const std::string_view scope : {std::string_view(), model}) {
    if (const Time* until = resting_.find(key_and_model(key, scope), now)) from = std::max(from, *until);
  }
  return from;
}

std::size_t KeyRing::pick(std::string_view model, Time now) {
  std::size_t best = 0;
  Time best_from = Time::max();
  for (std::size_t tried = 0; tried < keys_ && best_from > now; ++tried) {
    const std::size_t key = next_++ % keys_;
    if (const Time from = usable_from(key, model, now); from < best_from) {
      best = key;
      best_from = from;
    }
  }
  return best;
}

void KeyRing::rest(std::size_t key, std::string_view model, Time now, Duration duration) {
  const Time until = now + std::max<Duration>(duration, std::chrono::seconds(1));
  resting_.set(key_and_model(key, model), until, until);
}

bool KeyRing::has_usable(std::string_view model, Time now) {
  for (std::size_t key = 0; key < keys_; ++key) {
    if (usable_from(key, model, now) <= now) return true;
  }
  return false;
}

}  // namespace backstop::state
