#include "backstop/limits/limiter.hpp"

#include <algorithm>

#include "backstop/core/random.hpp"
#include "limits/store.hpp"

namespace backstop::limits {
namespace {

void stop_sharing(Books::SharedProvider& provider) {
  if (const auto state = std::exchange(provider.state, nullptr))
    state->pacer.with_throttle(
        [](state::StatedLimits& limits) { limits.set_share(std::nullopt, Clock::now()); });
}

}  // namespace

bool Limiter::is_needed(const config::Settings& settings) {
  return settings.store.exists() || settings.rate_limits.any() ||
         std::ranges::any_of(settings.clients,
                             [](const config::Client& client) { return client.limits.any(); });
}

Limiter::Limiter() : books_(std::make_unique<Books>(random_hex(16))) {}
Limiter::~Limiter() = default;

Result<std::shared_ptr<Store>> Limiter::open_store(const config::Store& place, Notify notify) {
  if (!place.exists()) return std::shared_ptr<Store>();
  if (store_ && store_->is_at(place)) return store_;
  auto store = place.server ? open_server_store(*place.server, *books_, std::move(notify))
                            : open_file_store(place.file, *books_, std::move(notify));
  if (!store) return store.error();
  return std::shared_ptr<Store>(std::move(*store));
}

void Limiter::configure(const config::Settings& settings, std::shared_ptr<Store> store,
                        std::span<const std::shared_ptr<state::ProviderState>> providers) {
  const bool is_new_store = store != store_;
  {
    const std::scoped_lock lock(books_->mutex);
    books_->ledger.configure(settings);
    std::map<std::string, std::shared_ptr<state::ProviderState>> shared;
    for (std::size_t i = 0; settings.store.server && i < providers.size(); ++i) {
      if (settings.providers[i].limits.any()) shared["provider:" + settings.providers[i].name] = providers[i];
    }
    for (auto& [name, provider] : books_->providers) {
      if (!shared.contains(name)) stop_sharing(provider);
    }
    for (const auto& [name, state] : shared) {
      const Books::SharedProvider fresh{.share = ProviderShare(name, books_->replica)};
      books_->providers.try_emplace(name, fresh).first->second.state = state;
    }
    store_.swap(store);
  }
  store.reset();  // the old one's thread takes the lock for its last save
  if (is_new_store && store_) store_->start();
}

Decision Limiter::admit(std::string_view client, Admission& admission, Balances& balances) {
  const Moment now = current_moment();
  const std::scoped_lock lock(books_->mutex);
  Decision decision = books_->ledger.admit(client, admission, sharing(now.steady), now);
  if (!std::holds_alternative<Waiting>(decision)) balances = balances_at(admission.entries[0].account, now);
  pass_on_news(admission, now.steady);
  return decision;
}

bool Limiter::cover(Admission& admission, const Usage& used, std::int64_t calls) {
  const Moment now = current_moment();
  const std::scoped_lock lock(books_->mutex);
  return books_->ledger.cover(admission, used, calls, sharing(now.steady), now);
}

void Limiter::settle(Admission& admission, const Usage& usage) {
  const Moment now = current_moment();
  const std::scoped_lock lock(books_->mutex);
  books_->ledger.settle(admission, usage, now);
  pass_on_news(admission, now.steady);
}

Sharing Limiter::sharing(Time now) const { return store_ ? store_->sharing(now) : Sharing::none; }

void Limiter::pass_on_news(const Admission& admission, Time now) {
  if (sharing(now) != Sharing::leased) return;
  const auto is_urgent = [](const Admission::Entry& entry) {
    return entry.account != nullptr && entry.account->is_urgent();
  };
  if (std::ranges::any_of(admission.entries, is_urgent) && !std::exchange(books_->has_urgent_news, true))
    books_->news.notify_all();
}

Limiter::Balances Limiter::balances(std::string_view client) {
  const std::scoped_lock lock(books_->mutex);
  return balances_at(books_->ledger.account_of(client), current_moment());
}

Limiter::Balances Limiter::balances_at(Account* own, Moment now) {
  return {.own = own != nullptr ? Ledger::balance_of(*own, now) : Balance(),
          .all_traffic = Ledger::balance_of(books_->ledger.all_traffic(), now)};
}

}  // namespace backstop::limits
