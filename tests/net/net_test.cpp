#include <gmock/gmock.h>

#include "backstop/net/client.hpp"
#include "backstop/net/server.hpp"
#include "net/http_reader.hpp"

namespace backstop::net {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The request's body, or the status with which it is refused.
std::string read_request(std::string_view bytes, std::size_t step) {
  HttpReader reader;
  Request request;
  reader.reset(HttpReader::Kind::request, request, 200);
  std::string unused;
  for (std::size_t at = 0; at < bytes.size(); at += step) {
    unused += bytes.substr(at, step);
    std::string_view input = unused;
    for (auto next = reader.next(input); next != HttpReader::Event::need_more; next = reader.next(input)) {
      if (next == HttpReader::Event::body) request.body += reader.body();
      if (next == HttpReader::Event::done) return request.body + std::string(request.headers.get("x-key"));
      if (next == HttpReader::Event::error) return std::to_string(reader.fault().status);
    }
    unused = std::string(input);
  }
  return "incomplete";
}

TEST(HttpReader, VerdictsDoNotDependOnReadBoundaries) {
  const std::string start = "POST / HTTP/1.1\r\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\r\n" + start + "Content-Length: 2\r\nX-Key: !\r\n\r\nhi", "hi!"},
      {start + "Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n01;x=y\r\ni\r\n0\r\nX-Key: late\r\n\r\n", "hi"},
      {start + "Transfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\nhi", "400"},
      {start + "Transfer-Encoding: gzip\r\n\r\nhi", "400"},
      {start + "Content-Length: 2\r\nContent-Length: 3\r\n\r\nhi!", "400"},
      {start + "Content-Encoding: br\r\nContent-Length: 2\r\n\r\nhi", "415"},
      {start + "Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\nhi", "400"},
      {start + "X: " + std::string(200, 'x') + "\r\n\r\n", "431"},
      {"GET / HTTP/1.1\nHost: a\n\n", "400"},
  };
  for (const auto& [bytes, expected] : cases) {
    for (std::size_t step = 1; step <= bytes.size(); ++step)
      ASSERT_EQ(read_request(bytes, step), expected) << bytes << step;
  }
}

TEST(Headers, TextCannotAddAHeader) {
  std::string lines;
  append_header(lines, "a", "é\r\nb: c");
  EXPECT_EQ(lines, "a: é  b: c\r\n");
}

TEST(Timers, RingInOrderUnlessCancelledOrOrphaned) {
  Loop loop;
  const auto owner = std::make_shared<int>();
  std::vector<int> rung;
  std::array<Timer, 4> timers{Timer(loop), Timer(loop), Timer(loop), Timer(loop)};
  const Time now = Clock::now();
  timers[0].set(now + 4ms, owner, [&] {
    rung.push_back(0);
    loop.stop();
  });
  timers[1].set(now + 3ms, owner, [&] { rung.push_back(1); });
  timers[2].set(now + 1ms, owner, [&] { rung.push_back(2); });
  timers[3].set(now + 2ms, std::make_shared<int>(), [&] { rung.push_back(3); });
  timers[2].cancel();
  loop.run();
  EXPECT_THAT(rung, ElementsAre(1, 0));
}

class Echo final : public Service {
 public:
  void serve(Exchange& exchange) override {
    const std::string body = exchange.request().body;
    const bool cut = exchange.request().query("cut").has_value();
    exchange.begin(200, {}, body);
    cut ? exchange.abort() : exchange.end("!");
  }
};

TEST(Sockets, CarryLargeBodiesAndReportACut) {
  Loop loop;
  Echo echo;
  const auto listener = Listener::open("127.0.0.1", 0, {{&loop, &echo}});
  ASSERT_TRUE(listener);
  const auto origin = std::make_shared<Origin>(Origin{.host = "localhost", .port = (*listener)->port()});
  const std::string large(8'000'000, 'x');
  fetch(loop, {.origin = origin, .target = "/", .body = large}, 30s, [&](Result<Response> whole) {
    EXPECT_TRUE(whole && whole->body == large + "!");
    fetch(loop, {.origin = origin, .target = "/?a=1&cut", .body = "hi"}, 30s,
          [&](const Result<Response>& cut) {
            EXPECT_THAT(cut.error().message, HasSubstr("before the reply was complete"));
            loop.stop();
          });
  });
  loop.run();
}

}  // namespace
}  // namespace backstop::net
