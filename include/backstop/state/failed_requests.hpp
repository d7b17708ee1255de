#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "backstop/dialect/stream_writer.hpp"
#include "backstop/state/expiring_map.hpp"
#include "backstop/state/guarded.hpp"

namespace backstop::state {

// The requests that have just spent their whole chain. Most clients send such a request again whatever they
// are told, up to six times, and each would spend the chain again. Safe to share between threads.
class FailedRequests {
 public:
  struct Key {
    std::size_t size;  // of the body
    std::size_t hash;  // of who asks, and for what
  };
  struct Repeat {
    std::optional<dialect::ErrorReply> error;  // to give again, without any call
  };

  // A client that waits as long as it is told can be known by when its retries come.
  static constexpr auto told_wait = std::chrono::milliseconds(200);

  // Without a lock, and without hashing the body.
  bool may_hold(std::size_t size, Time now) const { return now < until_[size % until_.size()].load(); }

  // `error` is given for a client that was told to wait `told_wait`.
  void add(Key key, std::optional<dialect::ErrorReply> error, Time now);
  std::optional<Repeat> find(Key key, Time now);
  void repeat_failed(Key key, Time now);
  void succeeded(Key key) { entries_.lock()->erase(key.hash); }

 private:
  struct Entry {
    Time chain_spent;
    Time last_answered;
    // One for each error, since others may be sending the same request for the first time.
    int repeats_due = 0;
    std::optional<dialect::ErrorReply> error;
    int errors_left = 0;
  };
  using Entries = ExpiringMap<Entry, 4096>;
  void keep(Entries& entries, Key key, Entry entry);

  Guarded<Entries> entries_;
  std::array<std::atomic<Time>, 512> until_;
};

}  // namespace backstop::state
