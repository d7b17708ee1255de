#include "backstop/server/guard.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>

#include <algorithm>

#include "backstop/config/url.hpp"
#include "backstop/core/text.hpp"

namespace backstop::server {
namespace {

const config::Client* client_with(const config::Settings& settings, std::string_view key) {
  const config::Client* found = nullptr;
  for (const config::Client& client : settings.clients) {
    if (key.size() == client.key.size() && CRYPTO_memcmp(key.data(), client.key.data(), key.size()) == 0)
      found = &client;
  }
  return found;
}

std::string_view host_without_port(std::string_view host) {
  if (host.starts_with('[')) return host.substr(1, host.find(']') - 1);
  return host.substr(0, host.find(':'));
}

// A page can reach this port under a name that its author points here; these are the names that nobody can.
bool is_trusted_host(const config::Settings& settings, std::string_view header) {
  const std::string_view name = host_without_port(header);
  if (name.empty() || name == "127.0.0.1" || name == "0.0.0.0") return true;
  const std::string host = to_lower(name);
  const auto matches = [&](std::string_view pattern) {
    return matches_glob(pattern, host) || pattern == header;
  };
  if (config::is_loopback_host(host) || std::ranges::any_of(settings.allowed_hosts, matches)) return true;
  if (config::is_loopback(settings.listen)) return host == "host.docker.internal";
  static constexpr std::array<std::string_view, 3> private_names{"*.svc", "*.cluster.local", "*.internal"};
  const bool is_address =
      header.starts_with('[') || host.find_first_not_of("0123456789.") == std::string::npos;
  return is_address || !contains(host, ".") || std::ranges::any_of(private_names, matches);
}

bool is_allowed_origin(const config::Settings& settings, std::string_view origin) {
  return std::ranges::any_of(settings.allowed_origins,
                             [&](const std::string& allowed) { return matches_glob(allowed, origin); });
}

std::optional<gateway::Rejection> refuse_web_pages(const config::Settings& settings,
                                                   const net::Request& request) {
  const std::string_view host = request.headers.get("host");
  if (!is_trusted_host(settings, host)) {
    return gateway::Rejection{
        403, "forbidden",
        fmt::format("The Host \"{}\" is foreign. Add it to allowed_hosts, or configure clients.",
                    excerpt(host, 100))};
  }
  const std::string_view origin = request.headers.get("origin");
  // A browser sends no Origin with an image or a link, but it does say where that came from.
  const bool foreign = origin.empty()
                           ? request.headers.get("sec-fetch-site").ends_with("-site")
                           : origin.substr(std::min(origin.find("//") + 2, origin.size())) != host &&
                                 !is_allowed_origin(settings, origin);
  if (!foreign) return std::nullopt;
  return gateway::Rejection{
      403, "forbidden",
      fmt::format("The Origin \"{}\" is foreign. Add it to allowed_origins, or configure clients.",
                  excerpt(origin, 100))};
}

}  // namespace

Identity identify(const config::Settings& settings, const net::Request& request) {
  Identity identity;
  const auto consider = [&](std::string_view key, bool may_travel) {
    if (const config::Client* client = client_with(settings, key)) {
      identity.client = client;
    } else if (may_travel && identity.provider_key.empty()) {
      identity.provider_key = key;
    }
  };
  for (std::size_t i = 0; i < request.headers.size(); ++i) {
    const auto [name, value] = request.headers[i];
    if (name == "authorization" && equals_ignoring_case(value.substr(0, 7), "bearer ")) {
      consider(trim(value.substr(7)), true);
    } else if (name == "x-api-key" || name == "x-goog-api-key" || name == "api-key" ||
               name == "x-backstop-key") {
      consider(value, name != "x-backstop-key");
    }
  }
  if (const auto key = request.query("key")) consider(*key, true);
  return identity;
}

std::optional<gateway::Rejection> admit(const config::Settings& settings, const net::Request& request) {
  if (settings.clients.empty()) return refuse_web_pages(settings, request);
  if (identify(settings, request).client != nullptr) return std::nullopt;
  return gateway::Rejection{401, "unauthorized",
                            "The API key is missing, or is not one of Backstop's client keys."};
}

std::string cors_headers(const config::Settings& settings, const net::Request& request) {
  std::string lines;
  if (settings.allowed_origins.empty()) return lines;
  if (const std::string_view origin = request.headers.get("origin");
      !origin.empty() && is_allowed_origin(settings, origin)) {
    net::append_header(lines, "access-control-allow-origin", origin);
    lines += "access-control-expose-headers: *\r\nvary: origin\r\n";
  }
  return lines;
}

}  // namespace backstop::server
