#include "provider/token_keeper.hpp"

#include <algorithm>
#include <utility>

#include "backstop/core/text.hpp"

namespace backstop::provider {
namespace {

constexpr Duration renewal_lead = std::chrono::minutes(5);
constexpr Duration travel_margin = std::chrono::seconds(20);  // a token must still be good on arrival
constexpr Duration pause_after_failure = std::chrono::seconds(5);
constexpr Duration pause_after_refusal = std::chrono::seconds(10);
constexpr std::size_t tokens_remembered = 4;

}  // namespace

bool TokenKeeper::ready(net::Loop& loop) {
  const Time now = now_();
  std::unique_lock lock(mutex_);
  const bool usable = now < expires_at_;
  if (usable && now >= renew_at_ && !std::exchange(fetching_, true)) {
    lock.unlock();
    fetch(loop);
  }
  return usable;
}

void TokenKeeper::when_ready(net::Loop& loop, Waiter done) {
  std::unique_lock lock(mutex_);
  if (now_() < expires_at_) {
    loop.post([done = std::move(done)] { done(std::nullopt); });
    return;
  }
  waiters_.emplace_back(&loop, std::move(done));
  if (std::exchange(fetching_, true)) return;
  lock.unlock();
  fetch(loop);
}

// Calls that were under way with the old token are refused one after another; only the first counts.
void TokenKeeper::renew() {
  const Time now = now_();
  const std::lock_guard lock(mutex_);
  if (now < trusted_until_) return;
  trusted_until_ = now + pause_after_refusal;
  expires_at_ = Time::min();
}

void TokenKeeper::redact(std::string& text) const {
  const std::lock_guard lock(mutex_);
  for (const auto& token : recent_) {
    for (const std::string* secret : {&token->value, &token->access_key_id, &token->secret_access_key}) {
      if (!secret->empty()) replace_all(text, *secret, "[redacted]");
    }
  }
}

std::shared_ptr<const Token> TokenKeeper::current() const {
  const std::lock_guard lock(mutex_);
  return recent_.empty() ? nullptr : recent_.front();
}

void TokenKeeper::fetch(net::Loop& loop) {
  source_(loop, [self = shared_from_this()](const Result<Token, Failure>& result) { self->finish(result); });
}

void TokenKeeper::finish(const Result<Token, Failure>& result) {
  const Time now = now_();
  const std::lock_guard lock(mutex_);
  fetching_ = false;
  std::optional<Failure> failure;
  if (result) {
    // However short its life is said to be, those who waited for it get to use it.
    const Duration lifetime = std::max<Duration>(result->lifetime, std::chrono::seconds(1));
    renew_at_ = now + lifetime - std::min(renewal_lead, lifetime / 2);
    expires_at_ = now + lifetime - std::min(travel_margin, lifetime / 10);
    if (!recent_.empty() && recent_.front()->value == result->value) recent_.pop_front();
    recent_.push_front(std::make_shared<Token>(*result));
    recent_.resize(std::min(recent_.size(), tokens_remembered));
  } else {
    renew_at_ = now + pause_after_failure;
    failure = result.error();
  }
  for (auto& [loop, done] : std::exchange(waiters_, {})) {
    loop->post([waiter = std::move(done), failure] { waiter(failure); });
  }
}

}  // namespace backstop::provider
