#include "backstop/config/load.hpp"

#include <fmt/format.h>

#include "backstop/core/text.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

Limits default_limits(const Source& source) {
  Limits limits;
  for (std::size_t* size : {&limits.bytes_in_flight, &limits.reply, &limits.event})
    *size = std::min(*size, source.room);
  limits.connections = std::min(limits.connections, source.connections);
  return limits;
}

void read_limits(const Node& map, Settings& settings) {
  Limits& limits = settings.limits;
  Fields fields{size_field("body", limits.body, 256, 2 * gigabyte),
                size_field("headers", limits.headers, kilobyte, megabyte),
                count_field("nesting", limits.nesting, 8, 1000),
                size_field("reply", limits.reply, 256, 2 * gigabyte),
                size_field("event", limits.event, 256, 2 * gigabyte),
                count_field("connections", limits.connections, 1, 10'000'000),
                size_field("bytes_in_flight", limits.bytes_in_flight, kilobyte, 1024 * gigabyte),
                {"slow_client", [&](const Node& n) { limits.slow_client = read_duration(n); }},
                {"idle_connection", [&](const Node& n) { limits.idle_connection = read_duration(n); }},
                {"drain", [&](const Node& n) { limits.drain = read_duration(n, Duration::zero()); }}};
  append_fields(fields, rate_limit_fields(settings.rate_limits));
  read_fields(map, fields);
}

std::vector<std::string> read_hosts(const Node& list, bool as_origins) {
  std::vector<std::string> hosts;
  for (const Node& item : items_of(list)) {
    std::string host = to_lower(read_text(item));
    if (host.ends_with('/')) host.pop_back();
    const std::size_t scheme_end = host.find("://");
    const bool has_scheme = scheme_end != std::string::npos;
    if (host != "*" &&
        (has_scheme != as_origins || contains(host.substr(has_scheme ? scheme_end + 3 : 0), "/"))) {
      refuse(item, as_origins ? "expected an origin, such as http://localhost:3000"
                              : "expected a host name, such as backstop.internal");
    }
    hosts.push_back(std::move(host));
  }
  return hosts;
}

Node listen_option(const std::string& text) {
  return {.kind = Node::Kind::scalar, .text = text, .written = text, .path = "--listen"};
}

void require_guard(const Settings& settings, const Node& listen, std::string_view ways_out) {
  if (is_loopback(settings.listen) || !settings.clients.empty() || settings.allow_anonymous) return;
  refuse(listen,
         fmt::format("{} is not a loopback address, so anyone who reaches it could spend your provider "
                     "credit; {}",
                     format_address(settings.listen), ways_out));
}

Settings settings_from_file(const Source& source, const Environment& environment) {
  Node root = read_document(source.text, environment);
  // As in Compose files, such keys only hold anchors.
  std::erase_if(root.children, [](const Node& member) { return member.key.starts_with("x-"); });

  Settings settings;
  Files files(source.file_name);
  settings.limits = default_limits(source);
  Node listen = source.listen ? listen_option(*source.listen) : Node{};
  if (source.listen) settings.listen = read_address(listen);
  const auto read_listen = [&](const Node& n) {
    const Address address = read_address(n);
    if (source.listen) return;
    settings.listen = address;
    listen = n;
  };
  const auto read_providers = [&](const Node& n) {
    for (const Node& member : members_of(n)) {
      settings.providers.push_back(read_provider(member, settings.listen, environment, files));
    }
    if (settings.providers.empty()) refuse(n, "needs at least one provider");
  };
  const auto require_providers = [&] {
    if (settings.providers.empty()) settings.providers = providers_from(environment);
    if (settings.providers.empty()) refuse(root, "the file has no `providers`");
  };
  read_fields(
      root,
      {{"listen", read_listen},
       count_field("threads", settings.threads, 1, 1024),
       {"providers", read_providers},
       {"defaults", [&](const Node& n) { read_fields(n, policy_fields(settings.defaults)); }},
       {"routes",
        [&](const Node& n) {
          require_providers();
          settings.routes = read_routes(n, settings);
        }},
       {"store", [&](const Node& n) { settings.store = read_store(n, files); }},
       {"budget", [&](const Node& n) { settings.budget = read_budget(n, settings.store, files); }},
       {"clients", [&](const Node& n) { settings.clients = read_clients(n, settings, files); }},
       {"prices",
        [&](const Node& n) {
          require_providers();
          settings.prices = read_prices(n, settings.providers);
        }},
       {"prices_file", [&](const Node& n) { settings.prices_file = is_off(n) ? "" : files.watched_path(n); }},
       {"otel", [](const Node&) {}},  // read below, since the environment alone can turn it on
       {"allow_anonymous", [&](const Node& n) { settings.allow_anonymous = read_bool(n); }},
       {"allowed_hosts", [&](const Node& n) { settings.allowed_hosts = read_hosts(n, false); }},
       {"allowed_origins", [&](const Node& n) { settings.allowed_origins = read_hosts(n, true); }},
       {"retry_budget", [&](const Node& n) { settings.retry_budget = read_number(n, 0, 100); }},
       {"limits", [&](const Node& n) { read_limits(n, settings); }},
       {"capture", [&](const Node& n) { settings.capture = read_capture(n, files); }}});
  require_providers();
  settings.otel = read_otel(root.find("otel"), environment, files);
  settings.files = files.stamps();
  require_guard(settings, listen, "add `clients:` with keys, or set `allow_anonymous: true`");
  return settings;
}

Settings settings_from_environment(const Source& source, const Environment& environment) {
  Settings settings{.providers = providers_from(environment)};
  settings.limits = default_limits(source);
  if (settings.providers.empty()) {
    throw Mistake{.message =
                      "there is no provider: set OPENAI_API_KEY, GEMINI_API_KEY or ANTHROPIC_API_KEY, or "
                      "give a file with --config"};
  }
  Files none("");
  settings.otel = read_otel(nullptr, environment, none);
  const Node listen =
      source.listen ? listen_option(*source.listen) : variable_node(environment, "BACKSTOP_LISTEN");
  if (source.listen || !listen.text.empty()) settings.listen = read_address(listen);
  if (const Node key = variable_node(environment, "BACKSTOP_CLIENT_KEY"); !key.text.empty()) {
    settings.clients = read_clients(key, settings, none);
  }
  if (const Node allow = variable_node(environment, "BACKSTOP_ALLOW_ANONYMOUS"); !allow.text.empty()) {
    settings.allow_anonymous = read_bool(allow);
  }
  require_guard(settings, listen,
                "set BACKSTOP_CLIENT_KEY (`clients:` in a file), or BACKSTOP_ALLOW_ANONYMOUS=true "
                "(`allow_anonymous: true`)");
  return settings;
}

std::optional<Address> address_in_file(const Source& source, const Environment& environment) {
  try {
    for (const Node& member : read_document(source.text, environment).children) {
      if (member.key == "listen") return read_address(member);
    }
    return Address{};
  } catch (const Mistake&) {
    return std::nullopt;
  }
}

}  // namespace

Result<Address> listen_address(const Source& source, const Environment& environment) {
  try {
    if (source.listen) return read_address(listen_option(*source.listen));
    if (const auto address = source.text.empty() ? std::nullopt : address_in_file(source, environment))
      return *address;
    const Node variable = variable_node(environment, "BACKSTOP_LISTEN");
    return variable.text.empty() ? Address{} : read_address(variable);
  } catch (const Mistake& mistake) {
    return Error{mistake.path + ": " + mistake.message};
  }
}

Result<Settings> load(const Source& source, const Environment& environment) {
  try {
    const bool has_file = !source.file_name.empty() || !source.text.empty();
    return has_file ? settings_from_file(source, environment)
                    : settings_from_environment(source, environment);
  } catch (const Mistake& mistake) {
    std::string message = mistake.line > 0 ? fmt::format("{}:{}: ", source.file_name, mistake.line) : "";
    if (!mistake.path.empty()) message += mistake.path + ": ";
    return Error{message + mistake.message};
  }
}

}  // namespace backstop::config
