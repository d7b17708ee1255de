#pragma once

#include <functional>
#include <memory>
#include <span>

#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"
#include "backstop/limits/admission.hpp"
#include "backstop/state/provider_state.hpp"

namespace backstop::limits {

struct Books;
class Store;
enum class Sharing;

// Called from any thread: with the cause when the store starts to fail, and without when it works again.
using Notify = std::function<void(const std::optional<Error>&)>;

// The limits and budgets of a process, across reloads. It never blocks a request on the store.
class Limiter {
 public:
  static bool is_needed(const config::Settings& settings);

  Limiter();
  ~Limiter();  // saves what is left

  // A config comes into force in two steps, on one thread. Only the first can fail, and it changes nothing.
  // `providers` has one state for each of the settings' providers.
  Result<std::shared_ptr<Store>> open_store(const config::Store& place, Notify notify);
  void configure(const config::Settings& settings, std::shared_ptr<Store> store,
                 std::span<const std::shared_ptr<state::ProviderState>> providers);

  // The rest may be called from any thread. `client` is empty where no key is needed.
  struct Balances {
    Balance own;
    Balance all_traffic;
  };
  // After Waiting, ask again with the same admission. `balances` is set once it is admitted or refused.
  Decision admit(std::string_view client, Admission& admission, Balances& balances);
  // Raises the hold to cover what was used and so many calls more, if that can be done without waiting.
  bool cover(Admission& admission, const Usage& used, std::int64_t calls);
  void settle(Admission& admission, const Usage& usage);  // or give up waiting
  Balances balances(std::string_view client);

 private:
  Sharing sharing(Time now) const;
  void pass_on_news(const Admission& admission, Time now);
  Balances balances_at(Account* own, Moment now);

  std::unique_ptr<Books> books_;
  std::shared_ptr<Store> store_;  // null without one
};

}  // namespace backstop::limits
