#include "backstop/server/front_door.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/server/guard.hpp"

namespace backstop::server {
namespace {

dialect::Sdk sdk_of(const net::Request& request) {
  const net::Headers& headers = request.headers;
  if (!headers.get("anthropic-version").empty()) return dialect::Sdk::anthropic;
  const bool google = !headers.get("x-goog-api-key").empty() || !headers.get("x-goog-api-client").empty() ||
                      request.query("key");
  return google ? dialect::Sdk::google : dialect::Sdk::unknown;
}

// These hold no data and spend nothing, so they need no key.
bool is_public(std::string_view path) {
  return path == "/healthz" || path == "/readyz" || path == "/ui" || path == "/ui/" || path == "/" ||
         path == "/favicon.ico";
}

constexpr std::string_view request_prefix = "/stats/requests/";

bool is_stats(std::string_view path) { return path == "/stats" || path.starts_with(request_prefix); }

net::Response page(int status, std::string_view type, std::string body) {
  return {
      status,
      fmt::format("content-type: {}\r\ncache-control: no-store\r\nx-content-type-options: nosniff\r\n", type),
      std::move(body)};
}

}  // namespace

net::ServerLimits FrontDoor::limits() const {
  const config::Limits& limits = settings().limits;
  // A body that could never fit must not get the 503 that invites a retry.
  const std::size_t body = std::min(limits.body, limits.bytes_in_flight);
  return {body,
          limits.headers,
          limits.connections,
          limits.bytes_in_flight,
          limits.slow_client,
          limits.idle_connection};
}

bool FrontDoor::is_probe(const net::Request& head) const {
  const std::string_view path = head.path();
  return path == "/healthz" || path == "/readyz" || path == "/metrics";
}

std::optional<net::Response> FrontDoor::screen(const net::Request& head) {
  if (head.method == std::string_view("OPTIONS")) {
    if (std::string lines = cors_headers(settings(), head); !lines.empty()) {
      net::append_header(lines, "access-control-allow-headers",
                         head.headers.get("access-control-request-headers"));
      return net::Response{204, lines + "access-control-allow-methods: *\r\naccess-control-max-age: 600\r\n"};
    }
  }
  if (is_public(head.path())) {
    // Nobody is known to be behind these, so they get no room for a body.
    const std::string_view length = head.headers.get("content-length");
    if ((length.empty() || length == "0") && head.headers.get("transfer-encoding").empty())
      return std::nullopt;
    return turn_away(head, {405, "method_not_allowed", "This path takes only GET, without a body."});
  }
  const auto rejection = admit(settings(), head);
  if (!rejection) return std::nullopt;
  return rejection->status == 401 && is_stats(head.path()) ? ask_for_key(head, *rejection)
                                                           : turn_away(head, *rejection);
}

net::Response FrontDoor::refuse(const net::Request& head, int status, std::string_view reason) {
  std::string_view code = "invalid_request";
  if (status == 413 || status == 431) code = "request_too_large";
  if (status == 503) code = status_.closed ? "shutting_down" : "overloaded";
  return turn_away(head, {status, code, std::string(reason)});
}

net::Response FrontDoor::turn_away(const net::Request& request, const gateway::Rejection& rejection) const {
  const dialect::Sdk sdk = sdk_of(request);
  dialect::Endpoint guess{.operation = dialect::Operation::pass_through};
  if (sdk != dialect::Sdk::unknown)
    guess.dialect = sdk == dialect::Sdk::google ? dialect::Id::gemini : dialect::Id::anthropic;
  const gateway::Caller caller{
      .endpoint = dialect::endpoint_for(request.method, request.target, sdk).value_or(guess),
      .reply_headers = cors_headers(settings(), request)};
  return gateway::reject(context_, caller, rejection);
}

void FrontDoor::serve(net::Exchange& exchange) {
  const net::Request& request = exchange.request();
  std::optional<net::Response> response = operations_reply(request);
  if (!response) {
    auto endpoint = dialect::endpoint_for(request.method, request.target, sdk_of(request));
    // Looked up again, since a reload may have come between the head and the end of the body.
    Identity identity = identify(settings(), request);
    if (identity.client == nullptr && !settings().clients.empty()) {
      response = turn_away(request, *admit(settings(), request));
    } else if (status_.closed) {
      response = turn_away(request, {503, "shutting_down", std::string(describe(net::Cut::shutting_down))});
    } else if (endpoint) {
      gateway::handle(context_, exchange,
                      {std::move(*endpoint), identity.client, std::move(identity.provider_key),
                       cors_headers(settings(), request)});
      return;
    } else {
      response =
          turn_away(request, {404, "not_found",
                              fmt::format("There is no endpoint {} {}. An OpenAI SDK's base URL ends in /v1.",
                                          excerpt(request.method, 20), excerpt(request.path(), 200))});
    }
  }
  exchange.respond(response->status, response->headers, response->body);
}

std::optional<net::Response> FrontDoor::operations_reply(const net::Request& request) const {
  constexpr std::string_view text = "text/plain; charset=utf-8";
  const std::string_view path = request.path();
  if (path == "/healthz") return page(200, text, "ok\n");
  if (path == "/readyz") return status_.draining ? page(503, text, "draining\n") : page(200, text, "ok\n");
  if (path == "/favicon.ico") return net::Response{204};
  if (path == "/" || path == "/ui/") return net::Response{302, "location: /ui\r\n"};
  if (path == "/ui") {
    net::Response response = page(200, "text/html; charset=utf-8", std::string(observe::ui_page()));
    net::append_header(response.headers, "content-security-policy", observe::ui_content_security_policy());
    return response;
  }
  return path == "/metrics" || is_stats(path) ? figures_reply(request) : std::nullopt;
}

std::optional<net::Response> FrontDoor::figures_reply(const net::Request& request) const {
  const config::Client* client = identify(settings(), request).client;
  if (client == nullptr && !settings().clients.empty()) return std::nullopt;  // a reload took the key away
  const observe::Viewer viewer(client);
  const std::string_view path = request.path();
  if (path.starts_with(request_prefix)) {
    auto line = context_.observer->find_request(percent_decode(path.substr(request_prefix.size())), viewer);
    if (line) return page(200, "application/json", std::move(*line));
    return page(404, "application/json",
                R"({"error":{"code":"not_found","message":"No recent request has this id."}})");
  }
  const std::vector<observe::TargetHealth> targets = context_.setup->health();
  const std::vector<observe::Allowance> allowances = context_.setup->allowances();
  // This request is in flight too, and is no work for a provider.
  const observe::Observer::Gauges gauges{status_.listener->requests_in_flight() - 1, targets, allowances};
  if (path == "/stats") return page(200, "application/json", context_.observer->stats(gauges, viewer));
  return page(200, "text/plain; version=0.0.4; charset=utf-8", context_.observer->metrics(gauges, viewer));
}

// The page asks without a key to learn whether it needs one, which must not count as rejected traffic.
net::Response FrontDoor::ask_for_key(const net::Request& request, const gateway::Rejection& rejection) const {
  if (!identify(settings(), request).provider_key.empty() || !request.headers.get("x-backstop-key").empty())
    context_.observer->event(observe::Observer::Level::warning, "key_refused",
                             "a wrong key was tried on /stats");
  net::Response response = page(
      401, "application/json",
      fmt::format(R"({{"error":{{"code":"unauthorized","message":{}}}}})", json::quote(rejection.message)));
  response.headers += cors_headers(settings(), request);
  return response;
}

}  // namespace backstop::server
