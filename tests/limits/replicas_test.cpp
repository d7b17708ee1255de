// Replicas, callers and a store that fails, on a simulated clock.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "limits/ledger.hpp"

namespace backstop::limits {
namespace {

using namespace std::chrono_literals;

// What the script in redis.cpp does.
class ModelStore {
 public:
  TableChanges apply(const TableUpdate& update, Time now) {
    Table& table = tables_[update.table];
    if (table.cursor.epoch.empty() && !update.rows.empty()) table.cursor.epoch = std::to_string(++epochs_);
    const std::int64_t since = update.cursor.epoch == table.cursor.epoch ? update.cursor.version : 0;
    TableChanges changes;
    for (const auto& [replica, kept] : table.rows) {
      if (kept.version <= since) continue;
      changes.rows.push_back(kept.row);
      changes.rows.back().age = now - kept.written;
    }
    for (const Row& row : update.rows) {
      Kept& kept = table.rows[row.replica];
      if (row.sequence > kept.row.sequence) kept = {row, now - row.age, ++table.cursor.version};
    }
    changes.cursor = table.cursor;
    return changes;
  }
  void lose_everything() { tables_.clear(); }

 private:
  struct Kept {
    Row row;
    Time written;
    std::int64_t version = 0;
  };
  struct Table {
    Cursor cursor;
    std::map<std::string, Kept> rows;
  };
  std::map<std::string, Table> tables_;
  int epochs_ = 0;
};

class Fleet {
 public:
  struct Replica {
    explicit Replica(const std::string& name) : ledger(name) {}
    Ledger ledger;
    std::vector<std::pair<Account*, TableChanges>> replies;  // on their way
    bool is_cut_off = false;
    bool is_dead = false;
  };
  struct Caller {
    Replica* replica = nullptr;
    std::optional<Admission> admission;
    bool is_admitted = false;
    bool has_given_up = false;
    Time next;
    std::int64_t tokens = 0;
  };

  Fleet(const config::Settings& settings, unsigned seed, std::size_t caller_count = 200) : random_(seed) {
    for (int i = 0; i < 3; ++i) replicas.emplace_back(std::to_string(i)).ledger.configure(settings);
    for (std::size_t i = 0; i < caller_count; ++i) callers.push_back({.replica = &replicas[i % 3]});
  }

  void run_for(Duration duration) {
    for (const Time end = now.steady + duration; now.steady < end; now.steady += 5ms) {
      for (Replica& replica : replicas) exchange(replica);
      for (Caller& caller : callers) act(caller);
    }
  }
  void come_to_rest() {
    is_calling = false;
    store_is_up = true;
    share_of_lost_replies = 0;
    run_for(4s);
  }
  std::int64_t remaining_at(std::size_t replica, Meter meter) {
    return replicas[replica].ledger.account_of("team")->remaining(meter, now);
  }

  Moment now{.steady = Time() + 1h, .utc = std::chrono::sys_days(std::chrono::days(20000)) + 12h};
  ModelStore store;
  std::deque<Replica> replicas;
  std::vector<Caller> callers;
  Demand demand{.input_tokens = 20, .max_output_tokens = 4000};
  std::int64_t most_tokens = 120;
  Duration longest_call = 400ms;
  bool store_is_up = true;
  bool is_calling = true;
  double share_of_lost_replies = 0;

  std::int64_t spent = 0;
  std::int64_t spent_at_first_refusal = -1;
  int admitted = 0;
  int waits = 0;
  int in_flight = 0;
  int most_in_flight = 0;

 private:
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  void exchange(Replica& replica) {
    if (replica.is_dead) return;
    for (const auto& [account, changes] : std::exchange(replica.replies, {})) account->merge(changes, now);
    replica.is_cut_off = !store_is_up;
    for (auto& [name, account] : replica.ledger.accounts()) {
      if (account.next_update(1s) > now.steady || (!store_is_up && between(0, 20) > 0)) continue;
      const TableUpdate update = account.update(now);
      if (store_is_up) replica.replies.emplace_back(&account, store.apply(update, now.steady));
      if (store_is_up && !std::bernoulli_distribution(share_of_lost_replies)(random_)) continue;
      if (store_is_up) replica.replies.pop_back();
      account.hurry();
    }
  }

  void act(Caller& caller) {
    if (caller.next > now.steady || caller.replica->is_dead) return;
    Ledger& ledger = caller.replica->ledger;
    if (std::exchange(caller.is_admitted, false)) {
      ledger.settle(*caller.admission, {.tokens = caller.tokens, .answered = true}, now);
      caller.admission.reset();
      spent += caller.tokens;
      --in_flight;
    }
    if (!caller.admission && (!is_calling || caller.has_given_up)) return;
    if (!caller.admission) caller.admission = {.demand = demand, .arrived = now.steady, .patience = 2min};
    const Sharing sharing = caller.replica->is_cut_off ? Sharing::cut_off : Sharing::leased;
    const Decision decision = ledger.admit("team", *caller.admission, sharing, now);
    if (const auto* waiting = std::get_if<Waiting>(&decision)) {
      caller.next = waiting->ask_again;
      ++waits;
    } else if (const auto* refused = std::get_if<Refused>(&decision)) {
      if (spent_at_first_refusal < 0) spent_at_first_refusal = spent;
      caller.has_given_up = is_budget(refused->meter) && refused->cause == Refused::Cause::used_up;
      caller.admission.reset();
      caller.next = now.steady + 1ms * between(100, 500);
    } else {
      caller.is_admitted = true;
      // Most answers are short, and those end first.
      const std::int64_t size = between(0, 100);
      caller.tokens = 60 + (most_tokens - 60) * size * size * size / 1'000'000;
      caller.next = now.steady + longest_call / 4 + longest_call * 3 * size / 400;
      ++admitted;
      most_in_flight = std::max(most_in_flight, ++in_flight);
    }
  }

  std::mt19937 random_;
};

config::Settings team_with(config::RateLimits limits, std::optional<std::int64_t> tokens = {}) {
  config::Settings settings{.clients = {{.name = "team", .limits = limits}}};
  if (tokens) settings.clients[0].budget = {.tokens = tokens, .per = config::Period::day};
  return settings;
}

class Replicas : public testing::TestWithParam<unsigned> {};
INSTANTIATE_TEST_SUITE_P(Seeds, Replicas, testing::Range(0U, 3U));

TEST_P(Replicas, UseABudgetUpAndRefuseNobodyBefore) {
  for (const std::int64_t budget : {5'000, 100'000}) {
    config::Settings settings = team_with({}, budget);
    settings.budget = {.tokens = budget + 500};
    Fleet fleet(settings, GetParam());
    fleet.share_of_lost_replies = 0.1;
    fleet.run_for(15s);
    fleet.come_to_rest();
    EXPECT_GE(fleet.spent_at_first_refusal, budget * 95 / 100);
    EXPECT_LE(fleet.spent, budget * 105 / 100);
  }
}

TEST_P(Replicas, KeepToABudgetWithSlowAnswersOfVeryDifferentSizes) {
  for (const std::int64_t budget : {30'000, 120'000}) {
    Fleet fleet(team_with({}, budget), GetParam());
    fleet.most_tokens = 1200;
    fleet.longest_call = 3s;
    fleet.run_for(60s);
    EXPECT_GE(fleet.spent_at_first_refusal, budget * 95 / 100);
    EXPECT_LE(fleet.spent, budget * 105 / 100);
  }
}

TEST_P(Replicas, CountEachTokenOnceThroughLostRepliesAKillAndAnEmptyRestart) {
  constexpr std::int64_t budget = 1'000'000'000;
  Fleet fleet(team_with({}, budget), GetParam(), 30);
  fleet.share_of_lost_replies = 0.3;
  fleet.run_for(2s);
  fleet.come_to_rest();
  fleet.replicas[2].is_dead = true;  // from now on, only the others know what it spent
  fleet.is_calling = true;
  fleet.share_of_lost_replies = 0.3;
  for (const Duration outage : {0s, 1s, 8s}) {
    fleet.store_is_up = false;
    fleet.run_for(outage);
    fleet.store.lose_everything();
    fleet.store_is_up = true;
    fleet.run_for(1s);
  }
  fleet.replicas.emplace_back("new").ledger.configure(team_with({}, budget));
  fleet.come_to_rest();
  EXPECT_EQ(fleet.spent_at_first_refusal, -1);
  for (const std::size_t replica : {0, 1, 3})
    EXPECT_EQ(fleet.remaining_at(replica, budget_tokens), budget - fleet.spent);
}

TEST_P(Replicas, NeverPassAHardBudget) {
  constexpr std::int64_t budget = 60'000;
  config::Settings settings = team_with({}, budget);
  settings.store.on_outage = config::OnOutage::refuse;
  Fleet fleet(settings, GetParam(), 60);
  fleet.demand.max_output_tokens = 100;
  fleet.share_of_lost_replies = 0.2;
  for (int outage = 0; outage < 6; ++outage) {
    fleet.run_for(700ms);
    fleet.store_is_up = false;
    fleet.run_for(outage % 2 == 0 ? 6s : 300ms);
    if (outage % 3 != 1) fleet.store.lose_everything();
    fleet.store_is_up = true;
  }
  fleet.run_for(6s);
  EXPECT_LE(fleet.spent, budget);
  EXPECT_GE(fleet.spent, budget * 99 / 100);
}

TEST_P(Replicas, KeepToARateInEachMinute) {
  Fleet fleet(team_with({.requests_per_minute = 600}), GetParam(), 60);
  fleet.run_for(58s);
  EXPECT_EQ(fleet.admitted, 600);
  fleet.run_for(20s);
  EXPECT_EQ(fleet.admitted, 1200);
}

TEST_P(Replicas, KeepToALimitOnConcurrentRequests) {
  for (const int limit : {1, 20}) {
    Fleet fleet(team_with({.concurrent = limit}), GetParam(), 60);
    fleet.share_of_lost_replies = 0.1;
    fleet.run_for(4s);
    EXPECT_EQ(fleet.most_in_flight, limit);
    EXPECT_GT(fleet.admitted, limit * 8);
  }
}

TEST_P(Replicas, GetBackWhatAKilledOneHeld) {
  Fleet fleet(team_with({.concurrent = 9}), GetParam(), 9);
  fleet.longest_call = 1h;
  fleet.run_for(20s);
  EXPECT_EQ(fleet.remaining_at(0, concurrent), 0);
  fleet.replicas[2].is_dead = true;
  fleet.run_for(row_lifetime + 1s);
  EXPECT_EQ(fleet.remaining_at(0, concurrent), 3);
}

TEST_P(Replicas, DoNotWaitForTheStoreFarFromTheirLimits) {
  const config::RateLimits limits{
      .requests_per_minute = 1'000'000, .tokens_per_minute = 1'000'000'000, .concurrent = 10'000};
  Fleet fleet(team_with(limits, 1'000'000'000), GetParam());
  fleet.run_for(100ms);
  fleet.waits = 0;
  fleet.run_for(3s);
  EXPECT_GT(fleet.admitted, 1000);
  EXPECT_EQ(fleet.waits, 0);
}

}  // namespace
}  // namespace backstop::limits
