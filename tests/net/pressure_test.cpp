#include <gmock/gmock.h>

#include <future>
#include <map>

#include "backstop/net/task.hpp"
#include "net/pool.hpp"

namespace backstop::net {
namespace {

using namespace std::chrono_literals;

TEST(Lease, HoldsItsShareUntilItsLastOwnerGoes) {
  const auto total = std::make_shared<Lease::Total>();
  Lease first(total, 100);
  EXPECT_FALSE(first.grow(70));
  Lease second = first.sibling();
  EXPECT_TRUE(second.grow(31));
  EXPECT_FALSE(second.resize(30));
  second = std::move(first);
  EXPECT_EQ(*total, 70);
  second.shrink(1000);
  EXPECT_EQ(*total, 0);
}

TEST(Task, ShortWorkPassesLongWorkAndCancelledWorkIsDropped) {
  Loop loop;
  const auto owner = std::make_shared<int>();
  std::promise<void> short_done;
  std::vector<std::string> order;
  Task huge(loop);
  Task cancelled(loop);
  Task small(loop);
  huge.run(
      1s, owner, [&] { short_done.get_future().wait(); },
      [&] {
        order.emplace_back("huge");
        loop.stop();
      });
  cancelled.run(1s, owner, [] { ADD_FAILURE(); }, [] { ADD_FAILURE(); });
  small.run(
      2ms, owner, [] {},
      [&] {
        order.emplace_back("small");
        short_done.set_value();
      });
  EXPECT_TRUE(cancelled.cancel());
  loop.run();
  EXPECT_THAT(order, ::testing::ElementsAre("small", "huge"));
  EXPECT_EQ(owner.use_count(), 1);
}

// Runs out of memory at the place that the path names.
class Forgetful final : public Service {
 public:
  void serve(Exchange& exchange) override {
    const auto fail = [] { throw std::bad_alloc(); };
    const auto work = std::make_shared<Work>(exchange.loop(), cuts);
    exchange.attach(work);
    const std::string_view place = exchange.request().path();
    if (place == "/serve") fail();
    if (place == "/timer") work->timer.set(Clock::now(), work, fail);
    if (place == "/helper") work->task.run(1s, work, fail, [] { ADD_FAILURE(); });
    if (place == "/then") work->task.run(1s, work, [] {}, fail);
    if (place == "/nowhere") exchange.respond(200, {}, {});
  }

  int cuts = 0;

 private:
  struct Work final : Responder {
    Work(Loop& loop, int& count) : timer(loop), task(loop), cuts(count) {}
    void on_hangup() override {}
    void on_cut(Cut /*reason*/) override { ++cuts; }

    Timer timer;
    Task task;
    int& cuts;
  };
};

TEST(OutOfMemory, EndsOnlyTheRequestThatMetIt) {
  Forgetful service;
  Loop loop;
  const auto listener = Listener::open("127.0.0.1", 0, {{&loop, &service}});
  ASSERT_TRUE(listener);
  const auto origin = std::make_shared<Origin>(Origin{.host = "127.0.0.1", .port = (*listener)->port()});
  const std::map<std::string, int> expected{
      {"/serve", 503}, {"/timer", 503}, {"/helper", 503}, {"/then", 503}, {"/nowhere", 200}};
  std::map<std::string, int> statuses;
  for (const auto& entry : expected) {
    fetch(loop, {.origin = origin, .target = entry.first}, 30s, [&](const Result<Response>& reply) {
      statuses[entry.first] = reply ? reply->status : 0;
      if (statuses.size() == expected.size()) loop.stop();
    });
  }
  loop.run();
  EXPECT_EQ(statuses, expected);
  EXPECT_EQ(service.cuts, 4);
}

TEST(Pools, GoWithTheirOrigins) {
  Loop loop;
  const auto kept = std::make_shared<const Origin>(Origin{.host = "kept"});
  const std::weak_ptr<Pool> in_use = Pool::of(loop, kept);
  const std::weak_ptr<Pool> dropped = Pool::of(loop, std::make_shared<Origin>(Origin{.host = "dropped"}));
  Pool::of(loop, std::make_shared<Origin>(Origin{.host = "new"}));
  EXPECT_TRUE(dropped.expired());
  EXPECT_EQ(Pool::of(loop, std::make_shared<Origin>(*kept)), in_use.lock());
}

TEST(Addresses, FamiliesTakeTurns) {
  const auto endpoints = [](std::initializer_list<const char*> addresses) {
    std::vector<Tcp::endpoint> list;
    for (const char* address : addresses) list.emplace_back(asio::ip::make_address(address), 443);
    return list;
  };
  EXPECT_EQ(interleave_families(endpoints({"::1", "::2", "::3", "::4", "127.0.0.1", "127.0.0.2"})),
            endpoints({"::1", "127.0.0.1", "::2", "127.0.0.2", "::3", "::4"}));
}

}  // namespace
}  // namespace backstop::net
