#include <fmt/format.h>

#include <algorithm>
#include <boost/url/parse.hpp>
#include <cmath>

#include "backstop/core/text.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

Field amount_field(std::string_view name, std::optional<std::int64_t>& amount, std::int64_t least) {
  return {name, [&amount, least](const Node& n) {
            // An empty value is more likely a slip than a wish for no limit.
            if (n.text.empty() || !is_off(n)) amount = read_integer(n, least, 1'000'000'000'000'000);
          }};
}

// No message quotes the URL, since it can hold a password.
StoreServer read_store_server(const Node& node) {
  const std::string scheme = to_lower(node.text.substr(0, node.text.find("://")));
  const bool tls = scheme == "rediss" || scheme == "valkeys";
  if (!tls && scheme != "redis" && scheme != "valkey") {
    refuse(node, "expected redis://HOST:PORT, rediss://HOST:PORT for TLS, or the path of a file");
  }
  const auto url = boost::urls::parse_uri(node.text);
  if (!url || url->encoded_host().empty() || url->has_fragment() || url->has_query() ||
      contains(url->encoded_path(), "@")) {
    refuse(node,
           "expected redis://USER:PASSWORD@HOST:PORT/DATABASE, of which only the host is needed; a password "
           "with punctuation is percent-encoded, or goes in `store: {url: ..., password: ...}`");
  }
  const auto port = parse_integer(url->has_port() ? url->port() : "6379");
  if (!port || *port < 1 || *port > 65535) refuse(node, "needs a port from 1 to 65535");
  const std::string path = url->path();
  const auto database = parse_integer(path.size() > 1 ? path.substr(1) : "0");
  if (!database || *database < 0 || *database > 65535) {
    refuse(node, "may have only a database's number after the host, as in redis://valkey:6379/2");
  }
  // As for redis-cli, a name alone before the @ is the password.
  return {.host = to_lower(url->encoded_host_address()),
          .port = static_cast<std::uint16_t>(*port),
          .tls = tls,
          .user = url->has_password() ? url->user() : "",
          .password = url->has_password() ? url->password() : url->user(),
          .database = static_cast<int>(*database)};
}

void read_store_place(const Node& node, const Files& files, Store& store) {
  const std::string& text = read_text(node);
  if (contains(text, "://")) {
    store.server = read_store_server(node);
    return;
  }
  // Taken for a file, each of these would give every replica a budget of its own.
  const Names lookalikes{"redis", "valkey", "memory", "true", "on", "yes"};
  if (contains(text, ":") || std::ranges::count(lookalikes, to_lower(text)) != 0) {
    refuse(node, "expected a server, such as redis://valkey:6379, or a file, such as ./spending.json");
  }
  store.file = files.path(node);
}

}  // namespace

Fields rate_limit_fields(RateLimits& limits) {
  return {amount_field("requests_per_minute", limits.requests_per_minute, 1),
          amount_field("tokens_per_minute", limits.tokens_per_minute, 1),
          amount_field("concurrent", limits.concurrent, 1)};
}

std::optional<Budget> read_budget(const Node& node, const Store& store, const Files& files) {
  if (!node.text.empty() && is_off(node)) return std::nullopt;
  Budget budget{.place = files.place_of(node)};
  read_fields(
      node,
      {{"usd", [&](const Node& n) { budget.micro_usd = std::llround(read_number(n, 0, 1e9) * 1e6); }},
       amount_field("tokens", budget.tokens, 0),
       {"per", [&](const Node& n) { budget.per = static_cast<Period>(read_choice(n, period_names)); }}});
  if (!budget.micro_usd && !budget.tokens)
    refuse(node, "needs `usd` or `tokens`, as in {usd: 500, per: month}");
  require_key(node, "per", "hour, day or month");
  if (!store.exists()) {
    refuse(node,
           "a restart would forget what was spent; add `store: FILE` for one process, or "
           "`store: redis://HOST:6379` for replicas");
  }
  return budget;
}

Store read_store(const Node& node, Files& files) {
  Store store;
  if (is_off(node)) return store;
  if (node.kind != Node::Kind::map) {
    read_store_place(node, files, store);
    return store;
  }
  const auto server = [&](const Node& n) -> StoreServer& {
    if (!store.server) refuse(n, "needs a `url` that starts with redis:// or rediss://");
    return *store.server;
  };
  const auto read_ca_file = [&](const Node& n) {
    if (!server(n).tls) refuse(n, "is for TLS; start the `url` with rediss://");
    server(n).ca_file = files.watched_path(n);
  };
  read_fields(
      node, {{"url", [&](const Node& n) { read_store_place(n, files, store); }},
             {"password", [&](const Node& n) { server(n).password = is_empty_text(n) ? "" : read_text(n); }},
             {"ca_file", read_ca_file},
             {"on_outage", [&](const Node& n) {
                store.on_outage = static_cast<OnOutage>(read_choice(n, outage_names));
              }}});
  require_key(node, "url", "such as redis://valkey:6379");
  return store;
}

}  // namespace backstop::config
