#include "simulator/canned.hpp"

#include <array>
#include <cstring>
#include <random>

#include "backstop/core/text.hpp"
#include "simulator/playback.hpp"

namespace backstop::simulator {
namespace {

constexpr std::string_view canned_ticket =
    R"({"category":"billing","priority":"high","summary":"Charged twice for the March invoice."})";
constexpr std::size_t prose_event_characters = 16;
// Far more than a loop detector remembers, so that a longer stream can go round again.
constexpr std::size_t prose_events = 2048;

std::string made_up_prose(std::size_t size) {
  constexpr std::array words{"the",    "customer", "was",   "charged", "twice",  "for",     "an",     "order",
                             "and",    "wants",    "a",     "refund",  "before", "Friday,", "since",  "their",
                             "bank",   "has",      "not",   "yet",     "seen",   "it.",     "Please", "check",
                             "ledger", "with",     "care,", "then",    "write",  "back",    "soon.",  "we"};
  std::minstd_rand random;
  std::string text;
  while (text.size() < size) text.append(words.at((random() >> 8U) % words.size())).append(" ");
  text.resize(size);
  return text;
}

std::string_view from_first(std::string_view text, std::string_view part) {
  const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  return found == nullptr ? std::string_view() : text.substr(static_cast<std::size_t>(found - text.data()));
}

// What follows "canned-" in the model's name, or else the header.
std::string_view canned_mode(const net::Request& request) {
  if (const auto mode = request.headers.get("x-simulator-canned"); !mode.empty()) return mode;
  std::string_view name = from_first(request.target, "/canned-");
  if (name.empty()) name = from_first(request.body, "\"canned-");
  if (name.empty()) return name;
  name.remove_prefix(std::string_view("/canned-").size());
  return name.substr(0, name.find_first_of(":%\"/"));
}

bool asks_for_stream(const net::Request& request) {
  const std::string_view flag = from_first(request.body, "\"stream\":");
  return contains(request.target, "streamGenerateContent") || contains(flag.substr(0, 14), "true");
}

}  // namespace

Canned::Canned(const Api& api) : api_(api) {
  Ask ask{.model = "canned", .stream_usage = true};
  ask.prompt = made_up_prose(1000);  // so that input tokens are reported, as a provider does
  const auto stream_of = [&](const Answer& answer, std::size_t chunk) {
    Events events = api.events(ask, answer, chunk);
    return Stream{std::make_shared<std::vector<std::string>>(std::move(events.content)), events.ending};
  };
  const Answer ticket = compose(ask, {.text = std::string(canned_ticket)});
  plain_ = api.whole(ask, compose(ask, {.text = made_up_prose(720)}));
  ticket_ = api.whole(ask, ticket);
  ticket_stream_ = stream_of(ticket, 32);
  prose_stream_ = stream_of(compose(ask, {.text = made_up_prose(prose_events * prose_event_characters)}),
                            prose_event_characters);
}

void Canned::Stream::play(net::Exchange& exchange, std::size_t count, Duration pace) const {
  simulator::play(exchange,
                  {.start = Plan::Start::stream,
                   .reply = {200, std::string(stream_type), ending},
                   .events = events,
                   .event_count = count,
                   .pace = pace},
                  std::make_shared<Progress>());
}

bool Canned::serve(net::Exchange& exchange) const {
  const std::string_view mode = canned_mode(exchange.request());
  if (mode.empty()) return false;
  const std::size_t first_dash = mode.find('-');
  const std::size_t last_dash = mode.rfind('-');
  const auto count = parse_integer(mode.substr(first_dash + 1, last_dash - first_dash - 1));
  const auto pace = parse_integer(mode.substr(last_dash + 1));

  if (mode == "plain") {
    exchange.respond(200, json_type, plain_);
  } else if (mode == "ticket" && asks_for_stream(exchange.request())) {
    ticket_stream_.play(exchange, ticket_stream_.events->size(), {});
  } else if (mode == "ticket") {
    exchange.respond(200, json_type, ticket_);
  } else if (matches_glob("stream-*-*", mode) && count > 0 && pace >= 0 && pace <= 3'600'000) {
    prose_stream_.play(exchange, static_cast<std::size_t>(*count), std::chrono::milliseconds(*pace));
  } else {
    const auto reply =
        api_.rejection({"The canned replies are plain, ticket and stream-EVENTS-MILLISECONDS."});
    exchange.respond(reply.status, reply.headers, reply.body);
  }
  return true;
}

}  // namespace backstop::simulator
