#include "backstop/cli/demo.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <thread>

#include "backstop/cli/serve.hpp"
#include "backstop/config/url.hpp"
#include "backstop/core/json_writer.hpp"
#include "backstop/core/random.hpp"
#include "backstop/core/text.hpp"
#include "backstop/net/client.hpp"
#include "backstop/simulator/simulator.hpp"
#include "cli/demo_scenes.hpp"
#include "cli/report.hpp"

namespace backstop::cli {
namespace {

constexpr int warm_up_requests = 24;  // enough to learn how long an answer takes
constexpr auto longest_pause = std::chrono::milliseconds(300);
constexpr std::string_view table_row = "  {:<27} {:<16} {:<10} {:>5} {:>8}  {}\n";

std::string filled(std::string_view text, std::string_view placeholder, std::string_view value) {
  std::string result(text);
  replace_all(result, placeholder, value);
  return result;
}

std::string_view header_of(const net::Response& response, std::string_view name) {
  const std::string_view lines = response.headers;
  const std::size_t found = lines.find(fmt::format("{}: ", name));
  if (found == std::string_view::npos) return "-";
  const std::size_t start = found + name.size() + 2;
  return lines.substr(start, lines.find('\r', start) - start);
}

// "loop, loop, loop" becomes "loop x3".
std::string failures_in_short(std::string_view kinds) {
  const std::string_view first = kinds.substr(0, kinds.find(','));
  const auto count = std::ranges::count(kinds, ',') + 1;
  const bool all_alike = filled(kinds, first, "").find_first_not_of(", ") == std::string::npos;
  return count > 1 && all_alike ? fmt::format("{} x{}", first, count) : std::string(kinds);
}

// A call that was hedged did not fail: it was cancelled once the other had answered.
std::string caught_as(const net::Response& response) {
  const std::string_view kinds = header_of(response, "x-backstop-failures");
  const bool was_hedged = kinds == "-" && header_of(response, "x-backstop-attempts") != "1";
  return was_hedged ? "a long silence" : failures_in_short(kinds);
}

std::string what_the_caller_got(const net::Response& response) {
  if (response.status != 200) return fmt::format("HTTP {}, never a false success", response.status);
  json::Document reply;
  json::Document merged;
  const json::Value choice = reply.parse(response.body) ? reply.root()["choices"].at(0) : json::Value();
  const std::string_view content = choice["message"]["content"].str();
  if (content == demo_ticket)
    return fmt::format("the ticket, from {}", header_of(response, "x-backstop-target"));
  if (const auto answer = merged.parse(content); answer && (*answer)["results"]) {
    return fmt::format("all {} results, from {}", (*answer)["results"].size(),
                       header_of(response, "x-backstop-target"));
  }
  if (choice["message"]["refusal"] || choice["finish_reason"].str() == "content_filter") {
    return "a refusal, marked as one";
  }
  return excerpt(content, 40);
}

// The caller in the demo. It shares the simulator's loop, so it can script it between requests.
class Tour : public std::enable_shared_from_this<Tour> {
 public:
  Tour(net::Loop& loop, simulator::Simulator& provider) : loop_(loop), provider_(provider), timer_(loop) {}

  void start(const std::string& url) {
    url_ = filled(filled(url, "//0.0.0.0:", "//127.0.0.1:"), "[::]", "[::1]");
    const config::Url parts = *config::parse_url(url_);
    origin_ = std::make_shared<net::Origin>(net::Origin{.host = parts.host, .port = parts.port});
    fmt::print(
        "Backstop is running in front of a simulated provider that fails on cue. Each row is one real call "
        "of a\n"
        "ticket classifier, on a route from gemini/flash to openai/mini, with no timeout or rate set.\n\n");
    fmt::print(table_row, "The first model...", "Caught as", "Outcome", "Calls", "Time", "The caller got");
    std::fflush(stdout);
    script("flash-stuck", demo_stuck_steps);
    stage(demo_traffic);
    warm_up(warm_up_requests);
  }

 private:
  void script(std::string_view model, std::string_view steps) {
    const std::string good = "\"text\":" + json::quote(demo_ticket);
    const std::string text =
        filled(filled(steps, "$TICKET", good), "$URGENT", filled(good, "high", "urgent"));
    const auto error =
        provider_.script(fmt::format(R"({{"model":"{}","cycle":true,"steps":[{}]}})", model, text));
    if (error) throw std::logic_error(error->message);
  }

  void stage(const Scene& scene) {
    script("flash", scene.gemini);
    script("flash-alone", scene.gemini);
    script("mini", scene.openai);
  }

  // A request that gets no reply ends the tour: the proxy is shutting down.
  void classify(const Scene& scene, std::function<void(const net::Response&)> then) {
    net::fetch(loop_,
               {.origin = origin_,
                .target = "/v1/chat/completions",
                .headers = "content-type: application/json\r\n",
                .body = filled(scene.request, "$ROUTE", scene.route)},
               std::chrono::minutes(1), [then = std::move(then)](Result<net::Response> response) {
                 if (response) then(*response);
               });
  }

  void warm_up(int left) {
    if (left == 0) {
      show(0);
      return;
    }
    classify(demo_traffic, [this, left](const net::Response&) { warm_up(left - 1); });
  }

  void show(std::size_t index) {
    if (index == demo_scenes.size()) {
      invite();
      return;
    }
    stage(demo_scenes.at(index));
    classify(demo_scenes.at(index), [this, index, began = Clock::now()](const net::Response& response) {
      fmt::print(table_row, demo_scenes.at(index).title, caught_as(response),
                 header_of(response, "x-backstop-outcome"), header_of(response, "x-backstop-attempts"),
                 fmt::format("{:.0f} ms", to_milliseconds(Clock::now() - began)),
                 what_the_caller_got(response));
      std::fflush(stdout);
      show(index + 1);
    });
  }

  void invite() {
    stage(demo_traffic);
    fmt::print(
        "\nThe model behind this call loops every time, and Backstop gets it out. See the x-backstop "
        "headers:\n\n"
        "curl -i {0}/v1/chat/completions -H 'content-type: application/json' -d '{1}'\n\n"
        "Charts and every attempt: {0}/ui\nStill serving. Ctrl-C stops it.\n",
        url_, filled(demo_request, "$ROUTE", "looping"));
    std::fflush(stdout);
    trickle();
  }

  void trickle() {
    timer_.set(Clock::now() + std::chrono::duration_cast<Duration>(longest_pause * random_fraction()),
               weak_from_this(),
               [this] { classify(demo_traffic, [this](const net::Response&) { trickle(); }); });
  }

  net::Loop& loop_;
  simulator::Simulator& provider_;
  net::Timer timer_;
  std::string url_;
  std::shared_ptr<const net::Origin> origin_;
};

}  // namespace

int demo(std::optional<std::string> listen) {
  net::Loop loop;
  simulator::Simulator provider;
  const auto listener = net::Listener::open("127.0.0.1", 0, {{&loop, &provider}});
  if (!listener) return report(listener.error());
  const auto tour = std::make_shared<Tour>(loop, provider);
  const std::string provider_url = fmt::format("http://127.0.0.1:{}", (*listener)->port());

  // The simulator's loop starts with the tour, since it has no work before that.
  std::jthread thread;
  const auto begin_tour = [&](const std::string& url) {
    loop.post([&tour, url] { tour->start(url); });
    thread = std::jthread([&loop] { loop.run(); });
  };
  const int status =
      serve({.text = filled(demo_config, "$SIMULATOR", provider_url), .listen = std::move(listen)},
            {.log = false, .on_ready = begin_tour});
  loop.stop();
  return status;
}

}  // namespace backstop::cli
