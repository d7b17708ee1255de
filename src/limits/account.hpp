#pragma once

#include "limits/estimator.hpp"
#include "limits/table.hpp"
#include "limits/tally.hpp"

namespace backstop::limits {

struct Terms {
  OptionalAmounts limits;
  config::Period period = config::Period::month;
  bool hard_budget = false;

  bool operator==(const Terms&) const = default;
};

enum class Sharing {
  none,     // this process is the only one
  leased,   // it uses only what it has claimed in the store
  late,     // the store is slow to answer, and may be down
  cut_off,  // the store does not answer, so it goes by what it last knew
};

// What stands in a request's way, from the mildest to the most final.
enum class Obstacle {
  none,
  unclaimed,  // there is room, which this replica has yet to claim
  held,       // by requests in flight, as far as is known
  no_store,   // a hard budget cannot be checked
  used_up,
};

struct Verdict {
  Obstacle obstacle = Obstacle::none;
  Meter meter = concurrent;
  Amounts amounts{};  // to hold
};

// The limits and budget of one client, or of all traffic, as one replica sees them.
//
// Replicas share an account by leases. Each writes what it has used, what it holds and what it claims beyond
// that, and reads the others' rows in the same step. A claim counts as far as it fits beside theirs: of two
// rivals, the later always sees the earlier. Requests draw on the lease without asking the store.
class Account {
 public:
  Account(std::string name, std::string replica) : table_(std::move(name), std::move(replica)) {}

  void set_terms(const Terms& terms);
  const Terms& terms() const { return terms_; }
  bool is_limited() const { return terms_.limits != OptionalAmounts(); }

  Verdict check(const Estimate& estimate, Sharing sharing, Moment now);
  void hold(const Amounts& amounts, Moment now);
  // Whether so much more of the budget can be held without waiting, and to hold it.
  bool can_add_to_hold(const Amounts& more, Sharing sharing, Moment now);
  void add_to_hold(const Amounts& more, Moment now);
  void settle(const Amounts& held, const Usage& usage, Moment now);

  // Requests that wait are claimed for.
  void add_waiter(const Amounts& amounts);
  void remove_waiter(const Amounts& amounts);

  // Estimates are not taken off, but requests in flight are. `meter` has a limit.
  std::int64_t remaining(Meter meter, Moment now);
  Duration time_until_room(Meter rate, std::int64_t amount, Moment now);

  Spending total_spending(Moment now) const;
  void restore(const Spending& saved, Moment now);  // raises the total to that

  // The exchange with the store. An update whose reply is lost needs no further step.
  void hurry() { urgent_ = true; }
  bool is_urgent() const { return urgent_; }
  Time next_update(Duration idle_interval) const;
  TableUpdate update(Moment now, bool leaving = false);
  void merge(const TableChanges& changes, Moment now);

 private:
  // The content of a row.
  struct Report {
    Spending spending;
    Window requests;
    Window tokens;
    Amounts held{};
    Amounts spare{};        // claimed for requests that have not come yet
    bool is_short = false;  // it has requests that it could not claim for
  };
  static std::string write_report(const Report& report, Time now);
  static Report read_report(const TableCopy::Peer& peer);

  std::int64_t unused(Meter meter, Moment now);
  std::int64_t held_by_others(Meter meter, Time now) const;
  Obstacle obstacle_for(Meter meter, std::int64_t amount, std::int64_t left, Sharing sharing, Time now) const;
  void note_change(Time now);
  void add_up_others(Moment now);

  Terms terms_;
  Report own_;  // `spare` is what is left of the lease
  Time lease_ends_;
  Amounts unconfirmed_{};  // claimed in the update that is under way
  Amounts refill_below_{};
  Amounts last_held_{};
  Amounts wanted_{};
  std::int64_t waiters_ = 0;

  TableCopy table_;
  std::map<std::string, Report> reports_;  // by replica
  Report others_;                          // their sum
  Time others_known_until_;
  std::int64_t replicas_ = 1;
  Time no_hard_lease_before_;

  std::optional<Time> last_used_;
  bool changed_ = false;
  bool urgent_ = false;
};

}  // namespace backstop::limits
