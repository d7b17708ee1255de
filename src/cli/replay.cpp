#include "backstop/cli/replay.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"
#include "backstop/observe/captured.hpp"
#include "cli/private_server.hpp"
#include "cli/report.hpp"
#include "cli/source.hpp"

namespace backstop::cli {
namespace {

constexpr std::string_view replay_request_id = "replay";

// A model's or a provider's words must not steer the terminal.
std::string printable(std::string_view bytes) {
  std::string text = excerpt(bytes, bytes.size());
  std::erase_if(text, [](unsigned char c) { return (c < ' ' && c != '\n' && c != '\t') || c == 0x7f; });
  return text;
}

// From an attempt in the log or in the capture file, which have the same fields.
void print_attempt(std::int64_t number, json::Value attempt) {
  std::string verdict(attempt["kind"].str());
  if (verdict.empty()) verdict = attempt["cancelled"].is_true() ? "cancelled" : "ok";
  std::string line = fmt::format("  {}. {}  {}", number, attempt["target"].str(), verdict);
  if (attempt["cure"]) line += fmt::format("  cure {}", attempt["cure"].str());
  if (attempt["items"])
    line += fmt::format("  {} items from {}", attempt["items"].raw(), attempt["first_item"].raw());
  if (attempt["status"]) line += fmt::format("  HTTP {}", attempt["status"].raw());
  line += fmt::format("  {:.0f} ms  {} tokens in, {} out", attempt["ms"].number().value_or(0),
                      attempt["input_tokens"].raw(), attempt["output_tokens"].raw());
  if (attempt["cost_usd"]) line += fmt::format("  ${}", attempt["cost_usd"].raw());
  for (const json::Value path : attempt["schema_paths"]) line += fmt::format("  {}", path.str());
  for (const std::string_view field : {"note", "detail", "output"}) {
    if (!attempt[field].str().empty())
      line += fmt::format("\n     {}: {}", field, excerpt(attempt[field].raw(), 300));
  }
  fmt::print("{}\n", printable(line));
}

void print_captured(const observe::Captured& captured) {
  fmt::print("Captured:\n");
  json::Document document;
  for (const std::string& line : captured.attempts) {
    if (document.parse(line))
      print_attempt(document.root()["attempt"].integer().value_or(0), document.root());
  }
  std::fflush(stdout);
}

void print_replayed(std::string_view log_line, const net::Response& reply) {
  json::Document document;
  document.parse(log_line);
  fmt::print("\nReplayed: {} (HTTP {})\n", document.root()["outcome"].str(), reply.status);
  std::int64_t number = 0;
  for (const json::Value attempt : document.root()["attempts"]) print_attempt(++number, attempt);
  fmt::print("\n{}\n", printable(trim(reply.body)));
}

// A route that takes any model, so that the request can be sent byte for byte.
Result<config::Route> route_to(const config::Settings& settings, std::string_view to,
                               std::string_view own_route) {
  const auto named = [&](std::string_view name) {
    return std::ranges::find(settings.routes, name, &config::Route::name);
  };
  config::Route route{.policy = settings.defaults};
  const std::size_t slash = to.find('/');
  const auto provider = std::ranges::find(settings.providers, to.substr(0, slash), &config::Provider::name);
  if (named(to) != settings.routes.end()) {
    route = *named(to);
  } else if (provider != settings.providers.end() && slash < to.size() - 1) {
    if (named(own_route) != settings.routes.end()) route = *named(own_route);
    route.chain = {{{.provider = static_cast<std::size_t>(provider - settings.providers.begin()),
                     .model = std::string(to.substr(slash + 1)),
                     .policy = route.policy}}};
  } else {
    return Error{fmt::format("--to: \"{}\" is neither a route of the config nor provider/model", to)};
  }
  route.name = "*";
  return route;
}

Result<net::Outgoing> outgoing_for(const observe::RequestCopy& copy, const ReplayOptions& options) {
  net::Outgoing request{
      .target = copy.path, .headers = "content-type: application/json\r\n", .body = copy.body};
  for (const std::string_view header : options.headers) {
    const std::size_t colon = header.find(':');
    if (colon == std::string_view::npos) return Error{"--header needs the form 'name: value'"};
    net::append_header(request.headers, to_lower(trim(header.substr(0, colon))),
                       trim(header.substr(colon + 1)));
  }
  const std::string given = '\n' + request.headers;
  for (const auto& [name, value] : copy.headers) {
    const bool replaced =
        contains(given, '\n' + name + ':') || (name == "x-backstop-route" && !options.to.empty());
    if (!replaced) net::append_header(request.headers, name, value);
  }
  net::append_header(request.headers, "x-request-id", replay_request_id);
  return request;
}

Result<net::Response> call(const PrivateServer& server, net::Outgoing request) {
  request.origin = server.origin;
  net::append_header(request.headers, "x-backstop-key", server.key);
  net::Loop loop;
  Result<net::Response> result;
  // The route's own timeouts come first.
  net::fetch(loop, std::move(request), std::chrono::hours(24), [&](Result<net::Response> response) {
    result = std::move(response);
    loop.stop();
  });
  loop.run();
  return result;
}

std::optional<Error> send_again(const PrivateServer& server, net::Outgoing request) {
  const auto reply = call(server, std::move(request));
  if (!reply) return reply.error();
  const auto line =
      call(server, {.method = "GET", .target = fmt::format("/stats/requests/{}", replay_request_id)});
  if (!line) return line.error();
  print_replayed(line->body, *reply);
  std::fflush(stdout);
  // A stream that fails late has the status 200 too.
  if (reply->status / 100 == 2 && !contains(line->body, R"("outcome":"failed")")) return std::nullopt;
  return Error{"the request failed again"};
}

std::optional<Error> run_replay(const config::Source& source, const ReplayOptions& options) {
  const auto whole = with_text(source);
  auto settings = whole ? settings_from(*whole) : whole.error();
  // A file that is named can be looked into without a config.
  if (!settings && options.file.empty()) return settings.error();
  const std::string& file = options.file.empty() ? settings->capture.file : options.file;
  if (file.empty()) return Error{"the config has no `capture`; name a capture file with --file"};
  const auto captured = observe::find_captured(file, options.id);
  if (!captured) return captured.error();
  print_captured(*captured);
  if (!captured->request)
    return Error{
        "the request itself was not kept, so it cannot be sent again; set `capture.requests: true` to keep "
        "them"};
  if (!settings) return settings.error();

  auto request = outgoing_for(*captured->request, options);
  if (!request) return request.error();
  if (!options.to.empty()) {
    auto route = route_to(*settings, options.to, captured->route);
    if (!route) return route.error();
    settings->routes = {std::move(*route)};
  }
  std::optional<Error> failure;
  const auto error = with_private_server(*whole, std::move(*settings), [&](const PrivateServer& server) {
    failure = send_again(server, std::move(*request));
  });
  return error ? error : failure;
}

}  // namespace

int replay(const config::Source& source, const ReplayOptions& options) {
  const auto error = run_replay(source, options);
  return error ? report(*error) : 0;
}

}  // namespace backstop::cli
