#include <algorithm>
#include <thread>

#include "limits/redis.hpp"
#include "limits/store.hpp"

namespace backstop::limits {
namespace {

using namespace std::chrono_literals;

// Exchanges rows with the server in rounds: all the tables that are due, in one round trip.
class ServerStore final : public Store {
 public:
  ServerStore(Redis redis, std::optional<Error> outage, Books& books, Notify notify)
      : redis_(std::move(redis)), outage_(std::move(outage)), books_(books), notify_(std::move(notify)) {}

  bool is_at(const config::Store& place) const override { return place.server == redis_.server(); }

  Sharing sharing(Time now) const override {
    if (outage_) return Sharing::cut_off;
    return asked_at_ && now - *asked_at_ > longest_store_wait ? Sharing::late : Sharing::leased;
  }

  void start() override {
    std::unique_lock lock(books_.mutex);
    if (outage_) {
      notify_(outage_);
    } else {
      exchange(lock, Scope::all);
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { keep_exchanging(stop); });
  }

 private:
  enum class Scope { due, all, all_and_leave };
  struct Round {
    std::vector<Account*> accounts;
    std::vector<Books::SharedProvider*> providers;
    std::vector<TableUpdate> updates;  // in that order
  };

  // Idle accounts are read only to keep /stats fresh, and to have their rows at hand if the store is lost.
  Duration idle_interval() { return std::max<Duration>(1s, 5ms * books_.ledger.accounts().size()); }

  void keep_exchanging(const std::stop_token& stop) {
    std::unique_lock lock(books_.mutex);
    while (!stop.stop_requested()) {
      exchange(lock, Scope::due);
      // The pause lets the news of many requests travel together.
      books_.news.wait_for(lock, stop, outage_ ? 200ms : 2ms, [] { return false; });
      books_.news.wait_until(lock, stop, next_round(), [this] { return books_.has_urgent_news; });
    }
    exchange(lock, Scope::all_and_leave);
  }

  Time next_round() {
    Time next = Clock::now() + 100ms;  // an account can change without being urgent
    for (const auto& [name, account] : books_.ledger.accounts())
      next = std::min(next, account.next_update(idle_interval()));
    for (const auto& [name, provider] : books_.providers) {
      if (provider.state) next = std::min(next, provider.share.next_update());
    }
    return next;
  }

  Round prepare(Scope scope, Moment now) {
    Round round;
    const Duration idle = idle_interval();
    for (auto& [name, account] : books_.ledger.accounts()) {
      if (scope != Scope::due || account.next_update(idle) <= now.steady) round.accounts.push_back(&account);
    }
    // A long round would keep waiting requests from the next.
    constexpr std::size_t most_accounts = 64;
    if (scope == Scope::due && round.accounts.size() > most_accounts) {
      std::ranges::sort(round.accounts, {},
                        [&](const Account* account) { return account->next_update(idle); });
      round.accounts.resize(most_accounts);
    }
    for (Account* account : round.accounts)
      round.updates.push_back(account->update(now, scope == Scope::all_and_leave));

    for (auto& [name, provider] : books_.providers) {
      if (!provider.state || (scope == Scope::due && provider.share.next_update() > now.steady)) continue;
      const std::size_t queued = provider.state->pacer.lock().queue.size();
      round.providers.push_back(&provider);
      round.updates.push_back(provider.state->pacer.with_throttle([&, &share = provider.share](auto& limits) {
        return scope == Scope::all_and_leave ? share.leave(now.steady)
                                             : share.update(limits, queued, now.steady);
      }));
    }
    return round;
  }

  void exchange(std::unique_lock<std::mutex>& lock, Scope scope) {
    books_.has_urgent_news = false;
    const Round round = prepare(scope, current_moment());
    if (round.updates.empty()) return;
    asked_at_ = Clock::now();
    lock.unlock();
    const auto changes = redis_.exchange(round.updates);
    lock.lock();
    asked_at_.reset();

    const bool was_out = outage_.has_value();
    outage_ = changes ? std::nullopt : std::optional(Error{changes.error().message});
    if (was_out != outage_.has_value()) notify_(outage_);
    if (changes) {
      merge(round, *changes, current_moment());
    } else {
      go_on_alone(round);
    }
  }

  static void merge(const Round& round, const std::vector<TableChanges>& changes, Moment now) {
    auto next = changes.begin();
    for (Account* account : round.accounts) account->merge(*next++, now);
    for (Books::SharedProvider* provider : round.providers) {
      const TableChanges& own = *next++;
      if (!provider->state) continue;
      provider->state->pacer.with_throttle(
          [&](auto& limits) { provider->share.merge(own, limits, now.steady); });
    }
  }

  void go_on_alone(const Round& round) {
    for (Account* account : round.accounts) account->hurry();
    for (auto& [name, provider] : books_.providers) {
      if (!provider.state) continue;
      provider.state->pacer.with_throttle(
          [&share = provider.share](auto& limits) { share.on_outage(limits, Clock::now()); });
    }
  }

  Redis redis_;
  std::optional<Error> outage_;
  std::optional<Time> asked_at_;  // while a round is under way
  Books& books_;
  Notify notify_;
  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_server_store(const config::StoreServer& server, Books& books,
                                                 Notify notify) {
  Redis redis(server);
  const auto answer = redis.exchange(std::array{TableUpdate{.table = "all"}});
  std::optional<Error> outage;
  if (!answer) outage = Error{answer.error().message};
  if (!answer && answer.error().needs_mending) return *outage;
  return std::make_unique<ServerStore>(std::move(redis), std::move(outage), books, std::move(notify));
}

}  // namespace backstop::limits
