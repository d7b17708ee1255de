#pragma once

#include <condition_variable>
#include <mutex>

#include "backstop/limits/limiter.hpp"
#include "limits/ledger.hpp"
#include "limits/provider_share.hpp"

namespace backstop::limits {

// What the requests' threads share with the store's.
struct Books {
  explicit Books(const std::string& own_name) : replica(own_name), ledger(own_name) {}

  struct SharedProvider {
    ProviderShare share;
    std::shared_ptr<state::ProviderState> state;  // null once it has left the config
  };

  const std::string replica;  // new for each process
  std::mutex mutex;           // for all that follows; taken before a provider's
  Ledger ledger;
  std::map<std::string, SharedProvider> providers;
  bool has_urgent_news = false;
  std::condition_variable_any news;
};

inline Moment current_moment() {
  return {.steady = Clock::now(),
          .utc = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now())};
}

// Keeps the books beyond the process, from a thread of its own. Its end saves what is left to save.
class Store {
 public:
  virtual ~Store() = default;

  virtual bool is_at(const config::Store& place) const = 0;
  virtual void start() = 0;                     // brings what was kept into the books
  virtual Sharing sharing(Time now) const = 0;  // under the books' lock
};

// Neither changes the books.
Result<std::unique_ptr<Store>> open_file_store(const std::string& path, Books& books, Notify notify);
Result<std::unique_ptr<Store>> open_server_store(const config::StoreServer& server, Books& books,
                                                 Notify notify);

}  // namespace backstop::limits
