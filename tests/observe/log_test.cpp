#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "backstop/core/text.hpp"
#include "observe/lines.hpp"
#include "observe/records.hpp"

namespace backstop::observe {
namespace {

class LogPipe : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(::pipe(ends_.data()), 0); }
  void TearDown() override {
    for (const int end : ends_) ::close(end);
  }
  int write_end() const { return ends_[1]; }
  void close_reader() { ::close(std::exchange(ends_[0], -1)); }

  std::string next_line() {
    std::size_t end = 0;
    while ((end = unread_.find('\n')) == std::string::npos) {
      std::array<char, 4096> block{};
      const ssize_t size = ::read(ends_[0], block.data(), block.size());
      if (size <= 0) throw std::runtime_error("the log ended");
      unread_.append(block.data(), static_cast<std::size_t>(size));
    }
    std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    return line;
  }

 private:
  std::array<int, 2> ends_{};
  std::string unread_;
};

std::int64_t dropped_by(const Observer& observer) {
  return parsed(observer.stats({})).root()["lines_dropped"]["log"].integer().value();
}

// Far more than a pipe and the queue hold together.
constexpr int flood_size = 12000;
void flood(Observer& observer) {
  RequestRecord request = plain_request();
  request.attempts[0].note.assign(500, 'n');
  for (int sent = 0; sent < flood_size; ++sent) observer.record(RequestRecord(request));
}

TEST(RequestLine, TellsEachAttemptButNoOutput) {
  AttemptRecord first = bad_attempt("a/m", FailureKind::schema_violation);
  first.schema_paths = {"$.b", "$.a", "$.b"};
  first.note = "off \"schema\"";
  first.detail = "private detail";
  first.output = "private output";
  AttemptRecord second = good_attempt("a/m", Cure::repair);
  second.start = 10050us;
  RequestRecord request = request_of(Outcome::repaired, {first, second});
  tidy(request);
  EXPECT_EQ(request_line(request, WallTime(1'700'000'000'007ms)),
            R"({"time":"2023-11-14T22:13:20.007Z","level":"info","event":"request","id":"req_1",)"
            R"("dialect":"openai","operation":"generate","route":"classify","model":"classify","status":200,)"
            R"("outcome":"repaired","ms":20.000,"attempts":[{"target":"a/m","kind":"schema_violation",)"
            R"("class":"schema","status":200,"start_ms":0.000,"ms":10.000,"input_tokens":100,)"
            R"("output_tokens":10,"note":"off \"schema\"","schema_paths":["$.b","$.a"]},{"target":"a/m",)"
            R"("cure":"repair","status":200,"start_ms":10.050,"ms":10.000,"input_tokens":100,)"
            R"("output_tokens":10,"delivered":true}]})"
            "\n");
}

TEST(RequestLine, IsOneShortLineOfJsonWhateverTheModelIsCalled) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"a\n{\"event\":\"forged\"}\\", "a\n{\"event\":\"forged\"}\\"},
      {"modèle 😀", "modèle 😀"},
      {"bad\xff\xc3", "bad??"},
      {std::string(100000, 'x'), std::string(200, 'x') + "..."}};
  for (const auto& [given, logged] : cases) {
    RequestRecord request = plain_request();
    request.model = request.attempts[0].target = given;
    tidy(request);
    const std::string_view line = request_line(request, {});
    EXPECT_EQ(line.find('\n'), line.size() - 1);
    const auto document = parsed(line);
    EXPECT_EQ(document.root()["model"].str(), logged);
    EXPECT_EQ(document.root()["attempts"].at(0)["target"].str(), logged);
  }
}

TEST_F(LogPipe, WritesRequestsAndEventsInOrderWithoutBeingClosed) {
  Observer observer(write_end());
  observer.event(Observer::Level::error, "reload_failed", "line 3: \"x\"\nis wrong");
  observer.record(plain_request());
  const auto event = parsed(next_line());
  EXPECT_EQ(event.root()["level"].str(), "error");
  EXPECT_EQ(event.root()["event"].str(), "reload_failed");
  EXPECT_EQ(event.root()["message"].str(), "line 3: \"x\"\nis wrong");
  EXPECT_EQ(event.root()["time"].str().size(), 24U);
  EXPECT_EQ(parsed(next_line()).root()["event"].str(), "request");
}

TEST_F(LogPipe, KeepsEveryLineOfManyThreadsWhole) {
  constexpr int each = 500;
  Observer observer(write_end());
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      for (int sent = 0; sent < each; ++sent) observer.record(plain_request());
    });
  }
  for (int line = 0; line < 4 * each; ++line) ASSERT_EQ(parsed(next_line()).root()["id"].str(), "req_1");
  EXPECT_EQ(parsed(observer.stats({})).root()["total"]["requests"].integer(), 4 * each);
}

TEST_F(LogPipe, AccountsForEveryLineThatABlockedPipeCost) {
  ASSERT_EQ(::fcntl(write_end(), F_SETFL, O_NONBLOCK), 0);
  Observer observer(write_end());
  flood(observer);
  const std::int64_t dropped = dropped_by(observer);
  EXPECT_GT(dropped, 0);

  std::int64_t written = 0;
  std::int64_t told = 0;
  while (written + told < flood_size) {
    const auto line = parsed(next_line());
    const std::string_view message = line.root()["message"].str();
    if (line.root()["event"].str() == "log_dropped") {
      told += parse_integer(message.substr(0, message.find(' '))).value();
    } else {
      ++written;
    }
  }
  EXPECT_EQ(told, dropped);
  EXPECT_EQ(written + told, flood_size);
}

TEST_F(LogPipe, EndsThoughNobodyReads) {
  auto observer = std::make_unique<Observer>(write_end());
  flood(*observer);
  observer.reset();
  EXPECT_EQ(parsed(next_line()).root()["event"].str(), "request");
}

TEST_F(LogPipe, CountsWhatAClosedPipeLoses) {
  close_reader();
  Observer observer(write_end());
  observer.record(plain_request());
  observer.record(plain_request());
  while (dropped_by(observer) < 2) std::this_thread::sleep_for(5ms);
  EXPECT_THAT(observer.metrics({}), testing::HasSubstr("backstop_lines_dropped_total{output=\"log\"} 2\n"));
}

}  // namespace
}  // namespace backstop::observe
