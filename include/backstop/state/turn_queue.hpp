#pragma once

#include <functional>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "backstop/state/throttle.hpp"

namespace backstop::state {

// The requests that wait for a throttle's turns. Clients take turns, and each client's requests keep their
// order.
class TurnQueue {
 public:
  using Place = std::uint64_t;
  struct Waiter {
    std::size_t client = 0;  // a hash
    std::int64_t tokens = 0;
    bool is_retry = false;  // it has waited once, and goes before its client's others
    std::function<void(Ticket)> on_turn;
  };
  struct Turn {
    Ticket ticket;
    std::function<void(Ticket)> on_turn;  // to be called once the queue's lock is released
  };

  // A turn right now, if one is free and nobody is waiting for it.
  std::optional<Ticket> try_turn(Throttle& throttle, std::int64_t tokens, Time now);
  Duration least_wait(const Throttle& throttle, const Waiter& waiter, Time now) const;
  Place join(Waiter waiter);
  void leave(Place place);  // does nothing if its turn has come

  std::vector<Turn> take_due(Throttle& throttle, Time now);
  // When to call take_due() again, unless someone has been told to do so by then.
  std::optional<Time> claim_alarm(Throttle& throttle, Time now);

  std::size_t size() const { return places_.size(); }

 private:
  struct Entry {
    Place place;
    Waiter waiter;
  };
  struct Line {
    std::list<Entry> entries;
    std::list<std::size_t>::iterator in_rotation;
  };

  std::unordered_map<std::size_t, Line> lines_;  // by client; none is empty
  std::list<std::size_t> rotation_;              // of clients, the next one first
  std::unordered_map<Place, std::list<Entry>::iterator> places_;
  std::int64_t tokens_ = 0;
  Place next_place_ = 1;
  Time alarm_;
};

}  // namespace backstop::state
