#include "backstop/state/failed_requests.hpp"

namespace backstop::state {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_client_backoff = 70s;  // LangChain's is 64 s
// A request that only a cure can save must get its cures again some time.
constexpr Duration longest_kept = 5min;

}  // namespace

void FailedRequests::keep(Entries& entries, Key key, Entry entry) {
  const Time until = std::min(entry.last_answered + longest_client_backoff, entry.chain_spent + longest_kept);
  std::atomic<Time>& slot = until_[key.size % until_.size()];
  slot = std::max(slot.load(), until);
  entries.set(key.hash, std::move(entry), until);
}

void FailedRequests::add(Key key, std::optional<dialect::ErrorReply> error, Time now) {
  constexpr int retries_by_default = 2;  // more than that, the caller has asked for
  const auto entries = entries_.lock();
  const Entry* earlier = entries->find(key.hash, now);
  keep(entries.value, key,
       {.chain_spent = now,
        .last_answered = now,
        .repeats_due = 1 + (earlier != nullptr ? earlier->repeats_due : 0),
        .error = std::move(error),
        .errors_left = retries_by_default});
}

std::optional<FailedRequests::Repeat> FailedRequests::find(Key key, Time now) {
  const auto entries = entries_.lock();
  Entry* entry = entries->find(key.hash, now);
  if (entry == nullptr || entry->repeats_due == 0) return std::nullopt;
  const Duration since = now - entry->last_answered;
  // JavaScript's timers can be early.
  const bool came_as_told = since >= told_wait - 10ms && since < told_wait + 500ms;
  if (!entry->error || entry->errors_left == 0 || !came_as_told) {
    --entry->repeats_due;
    return Repeat();
  }
  --entry->errors_left;
  entry->last_answered = now;
  return Repeat{.error = entry->error};
}

void FailedRequests::repeat_failed(Key key, Time now) {
  const auto entries = entries_.lock();
  if (const Entry* entry = entries->find(key.hash, now))
    keep(entries.value, key,
         {.chain_spent = entry->chain_spent, .last_answered = now, .repeats_due = entry->repeats_due + 1});
}

}  // namespace backstop::state
