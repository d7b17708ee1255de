#include <dlfcn.h>
#include <gmock/gmock.h>
#include <netdb.h>

#include <atomic>

#include "net/asio.hpp"

namespace {

constexpr std::string_view name_with_two_addresses = "provider.test";
std::atomic<int> look_ups = 0;

}  // namespace

// In place of a name server: the name stands for 127.0.0.2 and then 127.0.0.1.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char* name, const char* port, const addrinfo* hints, addrinfo** found) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  if (name == nullptr || name != name_with_two_addresses) return real(name, port, hints, found);
  ++look_ups;
  const int error = real("127.0.0.2", port, hints, found);
  return error != 0 ? error : real("127.0.0.1", port, hints, &(*found)->ai_next);
}

namespace backstop::net {
namespace {

class Dialing : public testing::Test, private Service {
 protected:
  void SetUp() override {
    auto opened = Listener::open("127.0.0.1", 0, {{&loop, this}});
    ASSERT_TRUE(opened);
    listener = std::move(*opened);
    look_ups = 0;
  }

  // Starts that many calls at once, and gives the number that were answered.
  int answers_to(int calls) {
    const auto origin = std::make_shared<Origin>(
        Origin{.host = std::string(name_with_two_addresses), .port = listener->port()});
    int answered = 0;
    int ended = 0;
    for (int i = 0; i < calls; ++i) {
      fetch(loop, {.origin = origin, .target = "/"}, std::chrono::seconds(30),
            [&](const Result<Response>& reply) {
              if (reply && reply->status == 200) ++answered;
              if (++ended == calls) loop.stop();
            });
    }
    loop.run();
    return answered;
  }

  Loop loop;
  std::shared_ptr<Listener> listener;

 private:
  void serve(Exchange& exchange) override { exchange.respond(200, {}, {}); }
};

TEST_F(Dialing, ABurstSharesOneLookUp) {
  EXPECT_EQ(answers_to(50), 50);
  EXPECT_EQ(look_ups, 1);
}

TEST_F(Dialing, ASilentFirstAddressDoesNotHideTheSecond) {
  // With its queue full, a listener leaves further connections unanswered.
  const Tcp::endpoint first(asio::ip::make_address("127.0.0.2"), listener->port());
  asio::io_context io;
  Tcp::acceptor silent(io, first.protocol());
  silent.bind(first);
  silent.listen(0);
  Tcp::socket queued(io);
  queued.connect(first);
  silent.wait(Tcp::acceptor::wait_read);

  EXPECT_EQ(answers_to(1), 1);
}

}  // namespace
}  // namespace backstop::net
