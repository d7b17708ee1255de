#include "backstop/inspect/loop_watch.hpp"

#include <gtest/gtest.h>

namespace backstop::inspect {
namespace {

class LoopWatchTest : public ::testing::Test {
 protected:
  LoopWatchTest() { expectation.request = &request; }

  // Streams `opening` and then `unit` up to `bytes`. Gives the bytes sent by the time of a cut.
  std::optional<std::size_t> cut_after(std::string_view opening, std::string_view unit, std::size_t bytes) {
    for (std::string_view text = opening; sent < bytes; text = unit) {
      sent += text.size();
      if (send({.kind = dialect::Event::Kind::delta, .text = text})) return sent;
    }
    return std::nullopt;
  }

  void report_tokens(std::int64_t output) {
    send({.kind = dialect::Event::Kind::usage, .usage = {.output = output}});
  }

  bool send(const dialect::Event& event) {
    reply.apply(event);
    return watch.see(event, reply).has_value();
  }

  dialect::RequestView request;
  Expectation expectation;
  dialect::Reply reply;
  LoopWatch watch{expectation};
  std::size_t sent = 0;
};

constexpr std::string_view log_line = "WARN connection refused, retrying\n";

TEST_F(LoopWatchTest, CutsEarlyWhereARetryIsLeft) {
  EXPECT_LT(cut_after("Log:\n", log_line, 9000).value_or(SIZE_MAX), 4200U);
}

TEST_F(LoopWatchTest, LetsALastAttemptRunPastItsCheckpoint) {
  expectation.loop_cut = LoopCut::if_hopeless;
  expectation.checkpoint = 1000;
  EXPECT_FALSE(cut_after("Log:\n", log_line, 200000));
}

TEST_F(LoopWatchTest, CutsALastAttemptThatIsHopeless) {
  expectation.loop_cut = LoopCut::if_hopeless;
  EXPECT_LT(cut_after(R"({"a":)", "\n  ", 9000).value_or(SIZE_MAX), 1600U);
}

TEST_F(LoopWatchTest, CutsLiveTextAfter64000CharactersOfRepetition) {
  expectation.loop_cut = LoopCut::live;
  const std::size_t characters = cut_after("Да", "да", 200000).value_or(0) / 2;
  EXPECT_GE(characters, 64000U);
  EXPECT_LT(characters, 65000U);
}

TEST_F(LoopWatchTest, ForgetsRepetitionThatHasEnded) {
  expectation.loop_cut = LoopCut::live;
  EXPECT_FALSE(cut_after("Log:\n", log_line, 50000));
  EXPECT_FALSE(cut_after("Zeros:\n", "0, ", 100000));
}

TEST_F(LoopWatchTest, IgnoresPiecesThatRestateAllBeforeThem) {
  for (int i = 0; i < 300; ++i) {
    ASSERT_FALSE(send({.kind = dialect::Event::Kind::delta, .text = log_line, .replaces = true}));
  }
}

TEST_F(LoopWatchTest, TakesLessEvidenceAtTheCheckpoint) {
  expectation.checkpoint = 200;
  EXPECT_NEAR(static_cast<double>(cut_after("Log:\n", log_line, 3000).value_or(0)), 1000, 50);
}

TEST_F(LoopWatchTest, CountsReportedTokensAndEstimatesTheRest) {
  expectation.enforced_limit = 1000;
  expectation.detect_loops = false;
  EXPECT_FALSE(cut_after("word", "word", 4000));
  EXPECT_FALSE(watch.past_enforced_limit());
  report_tokens(990);
  EXPECT_FALSE(watch.past_enforced_limit());
  EXPECT_FALSE(cut_after("word", "word", 4100));
  EXPECT_TRUE(watch.past_enforced_limit());
}

TEST_F(LoopWatchTest, GivesEachChoiceTheWholeLimit) {
  expectation.enforced_limit = 1000;
  request.choices = 3;
  report_tokens(2900);
  EXPECT_FALSE(watch.past_enforced_limit());
  report_tokens(3100);
  EXPECT_TRUE(watch.past_enforced_limit());
}

}  // namespace
}  // namespace backstop::inspect
