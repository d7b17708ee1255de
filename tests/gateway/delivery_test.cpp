#include "gateway/delivery/delivery.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

namespace backstop::gateway {
namespace {

using dialect::Event;
using dialect::Id;
using dialect::Part;
using dialect::PartKind;

constexpr Id stream_dialects[] = {Id::openai_chat, Id::openai_responses, Id::gemini, Id::anthropic};
constexpr std::size_t largest_event = 1 << 20;

// A streaming caller, and the attempts that are made for it.
class StreamingCaller final : public StreamGate {
 public:
  explicit StreamingCaller(Id id) : stream_(dialect::caller_dialect(id), request_) {
    request_.dialect = id;
    request_.stream = true;
    expectation_.request = &request_;
    expectation_.detect_loops = false;
  }

  CallerStream* claim_stream() override {
    committed_ = true;
    return &stream_;
  }

  // The provider's events for `parts`, a few characters to each.
  std::vector<std::string> events_of(Id provider, const std::vector<Part>& parts) const {
    const auto writer = dialect::caller_dialect(provider).make_stream_writer(request_);
    std::string bytes;
    writer->write({.kind = Event::Kind::start, .id = "first", .name = "model"}, provider, bytes);
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const Part& part = parts[index];
      const std::size_t step = part.kind == PartKind::call ? part.text.size() : 7;
      for (std::size_t at = 0; at < part.text.size(); at += step) {
        const auto piece = std::string_view(part.text).substr(at, step);
        writer->write({.part = index, .part_kind = part.kind, .text = piece, .name = part.name}, provider,
                      bytes);
      }
    }
    const bool calls = parts.back().kind == PartKind::call;
    writer->write(
        {.kind = Event::Kind::finish, .finish = calls ? dialect::Finish::tool_calls : dialect::Finish::stop},
        provider, bytes);
    writer->write({.kind = Event::Kind::end}, provider, bytes);
    std::erase(bytes, '\r');
    std::vector<std::string> events;
    for (std::size_t at = 0; at < bytes.size(); at += events.back().size()) {
      events.push_back(bytes.substr(at, bytes.find("\n\n", at) + 2 - at));
    }
    return events;
  }

  // True if it ended the caller's stream. It resumes that stream if anything has gone out.
  bool attempt(Id provider, std::span<const std::string> events, bool live = true) {
    Delivery delivery(
        {.native = provider == request_.dialect, .live = live, .resumes = committed_ ? &stream_ : nullptr},
        dialect::caller_dialect(request_.dialect), expectation_, *this);
    inspect::ReplyReader reader({.dialect = provider, .most_event_bytes = largest_event}, expectation_,
                                delivery.sink());
    reader.begin("text/event-stream");
    for (const std::string& event : events) {
      if (reader.feed(event) || delivery.seam_refused()) return false;
    }
    if (reader.finish() || !delivery.check_seam(reader.reply())) return false;
    delivery.finish_stream(stream_, reader, {});
    return true;
  }

  // The reply in the caller's stream, which must be whole.
  dialect::Reply received() {
    inspect::ReplyReader reader({.dialect = request_.dialect, .most_event_bytes = largest_event},
                                expectation_, nullptr);
    reader.begin("text/event-stream");
    EXPECT_FALSE(reader.feed(stream_.buffer()) || reader.finish()) << stream_.buffer();
    return reader.reply();
  }

  // What a model writes that repeats the last `count` characters and goes on with `whole`.
  std::string continuation(const std::string& whole, std::size_t count) const {
    const auto turns = stream_.resume_turns();
    const std::size_t sent = turns ? turns->output.size() : 0;
    return whole.substr(sent - std::min(sent, count));
  }

  CallerStream& stream() { return stream_; }

 private:
  dialect::RequestView request_;
  inspect::Expectation expectation_;
  CallerStream stream_;
  bool committed_ = false;
};

std::vector<std::string> texts_of(const dialect::Reply& reply, PartKind kind) {
  std::vector<std::string> texts;
  for (const Part& part : reply.choices.at(0).parts) {
    if (part.kind == kind) texts.push_back(part.text);
  }
  return texts;
}

const std::string forecast =
    "High tide at Wells is at noon.\n\nThe harbour gate opens at ten, and shuts at two.";
const Part thought{.kind = PartKind::reasoning, .text = "Check the table."};
const Part tide_call{.kind = PartKind::call, .text = R"({"port":"Wells"})", .name = "tides"};

TEST(Resume, TheTextArrivesWholeInOnePartWhereverItBreaks) {
  std::mt19937 random(7);
  for (const Id id : stream_dialects) {
    for (const Id first : stream_dialects) {
      const auto events = StreamingCaller(id).events_of(first, {thought, {.text = forecast}});
      for (std::size_t count = 0; count < events.size(); ++count) {
        StreamingCaller caller(id);
        std::vector<std::string> broken(events.begin(), events.begin() + static_cast<std::ptrdiff_t>(count));
        if (random() % 2 == 0) broken.emplace_back("data: {\"junk\n\n");
        // Later attempts break at random, until one is whole.
        for (bool done = caller.attempt(first, broken); !done;) {
          const Id next = stream_dialects[random() % std::size(stream_dialects)];
          auto rest =
              caller.events_of(next, {thought, {.text = caller.continuation(forecast, 25 + random() % 60)}});
          const bool is_whole = random() % 2 == 0;
          if (!is_whole) rest.resize(random() % rest.size());
          done = caller.attempt(next, rest, random() % 4 != 0);
          ASSERT_TRUE(done || !is_whole) << caller.stream().buffer();
        }
        ASSERT_THAT(texts_of(caller.received(), PartKind::text), testing::ElementsAre(forecast))
            << caller.stream().buffer();
      }
    }
  }
}

// Plays a chat stream of `parts` that breaks before its finish reason.
void play_unfinished(StreamingCaller& caller, const std::vector<Part>& parts) {
  auto events = caller.events_of(Id::openai_chat, parts);
  events.resize(events.size() - 3);  // the finish, the usage and [DONE]
  ASSERT_FALSE(caller.attempt(Id::openai_chat, events));
}

TEST(Resume, ARefusedContinuationSendsNothing) {
  for (const Id id : stream_dialects) {
    StreamingCaller caller(id);
    play_unfinished(caller, {{.text = forecast.substr(0, 50)}});
    const std::string before = caller.stream().buffer();
    for (const std::string& text : {"Sorry, here is the rest: " + forecast, forecast.substr(50),
                                    forecast.substr(10, 40) /* the last words alone */}) {
      EXPECT_FALSE(caller.attempt(Id::anthropic, caller.events_of(Id::anthropic, {thought, {.text = text}})));
      EXPECT_EQ(caller.stream().buffer(), before);
    }
  }
}

TEST(Resume, ACallThatWasCutOffNeedsNoRepeatedWords) {
  for (const Id id : stream_dialects) {
    StreamingCaller caller(id);
    play_unfinished(caller, {{.text = "Let me look."}, tide_call});
    ASSERT_TRUE(caller.stream().can_resume());
    EXPECT_FALSE(caller.attempt(Id::gemini, caller.events_of(Id::gemini, {{.text = "Let me look."}})));
    ASSERT_TRUE(
        caller.attempt(Id::gemini, caller.events_of(Id::gemini, {{.text = "Once more."}, tide_call})));
    const dialect::Reply reply = caller.received();
    EXPECT_THAT(texts_of(reply, PartKind::text), testing::ElementsAre("Let me look."));
    EXPECT_THAT(texts_of(reply, PartKind::call), testing::ElementsAre(tide_call.text));
  }
}

TEST(Resume, NothingNeedBeAddedToTextThatTheProviderHadEnded) {
  StreamingCaller caller(Id::anthropic);
  auto events = caller.events_of(Id::anthropic, {{.text = "Wells"}});
  events.resize(events.size() - 2);  // message_delta and message_stop
  ASSERT_FALSE(caller.attempt(Id::anthropic, events));
  ASSERT_TRUE(caller.attempt(Id::gemini, caller.events_of(Id::gemini, {{.text = "Wells"}})));
  EXPECT_THAT(texts_of(caller.received(), PartKind::text), testing::ElementsAre("Wells"));
}

TEST(Resume, OnlyTextAndReasoningCanBeCarriedOn) {
  StreamingCaller caller(Id::openai_chat);
  play_unfinished(caller, {{.kind = PartKind::refusal, .text = "I cannot help with"}});
  EXPECT_FALSE(caller.stream().can_resume());
}

}  // namespace
}  // namespace backstop::gateway
