#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

#include "backstop/config/url.hpp"
#include "backstop/core/text.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

std::vector<std::string> read_client_routes(const Node& node, const std::vector<Route>& routes) {
  Names names;
  for (const Route& route : routes) names.push_back(route.name);
  std::vector<std::string> allowed;
  for (const Node& item : items_of(node)) {
    allowed.push_back(read_text(item));
    if (std::ranges::count(names, item.text) == 0) {
      refuse(item,
             fmt::format("unknown route \"{}\"; {}", shown_key(item.written), suggestion(item.text, names)));
    }
  }
  if (allowed.empty()) refuse(node, "needs at least one route; leave the key out to allow them all");
  return allowed;
}

Client read_client(const Node& node, std::string name, const Settings& settings, const Files& files) {
  Client client{.name = std::move(name)};
  if (node.kind == Node::Kind::map) {
    read_fields(node,
                {{"name", [&](const Node& n) { client.name = read_text(n); }},
                 {"key", [&](const Node& n) { client.key = read_secret(n); }},
                 {"routes", [&](const Node& n) { client.routes = read_client_routes(n, settings.routes); }},
                 {"limits", [&](const Node& n) { read_fields(n, rate_limit_fields(client.limits)); }},
                 {"budget", [&](const Node& n) { client.budget = read_budget(n, settings.store, files); }}});
  } else if (node.kind == Node::Kind::scalar) {
    client.key = read_secret(node);
  }
  return client;
}

}  // namespace

Address read_address(const Node& node) {
  std::string_view text = read_text(node);
  if (text.starts_with("http://")) text.remove_prefix(7);
  if (text.ends_with('/')) text.remove_suffix(1);
  const std::size_t colon = text.rfind(':');
  const auto port = parse_integer(text.substr(colon + 1));
  std::string host(colon == std::string_view::npos ? "localhost" : text.substr(0, colon));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host == "localhost") host = "127.0.0.1";
  if (host.empty()) host = "0.0.0.0";

  in6_addr bytes{};
  if (!port || inet_pton(bracketed ? AF_INET6 : AF_INET, host.c_str(), &bytes) != 1) {
    refuse(node, "expected an IP address and a port, such as 127.0.0.1:8080 or \"[::1]:8080\"");
  }
  if (*port < 0 || *port > 65535) refuse(node, fmt::format("the port {} is not from 0 to 65535", *port));
  return {host, static_cast<std::uint16_t>(*port)};
}

std::string format_address(const Address& address) {
  return fmt::format(fmt::runtime(contains(address.host, ":") ? "[{}]:{}" : "{}:{}"), address.host,
                     address.port);
}

bool is_loopback(const Address& address) { return is_loopback_host(address.host); }

std::vector<Client> read_clients(const Node& node, const Settings& settings, const Files& files) {
  // A map is by name, unless it is the one client itself.
  const bool by_name = node.kind == Node::Kind::map && node.find("key") == nullptr;
  std::vector<Client> clients;
  for (const Node& item : by_name ? members_of(node) : items_of(node)) {
    Client client =
        read_client(item, by_name ? item.key : fmt::format("client-{}", clients.size() + 1), settings, files);
    // The item's own path stays out of this message: a key may have been written as a name.
    if (client.key.empty())
      throw Mistake{item.line, node.path, "each client needs a `key` that is not empty"};
    if (std::ranges::count(clients, client.key, &Client::key) != 0)
      refuse(item, "another client has this key");
    clients.push_back(std::move(client));
  }
  if (clients.empty()) refuse(node, "needs at least one key; leave it out to ask for none");
  return clients;
}

}  // namespace backstop::config
