#include "backstop/provider/origin.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <array>

#include "backstop/config/url.hpp"
#include "backstop/core/file.hpp"
#include "backstop/core/text.hpp"
#include "provider/crypto.hpp"

namespace backstop::provider {
namespace {

bool in_range(std::string_view range, const std::string& host) {
  const std::size_t slash = range.find('/');
  const std::string first(range.substr(0, slash));
  const int family = contains(first, ":") ? AF_INET6 : AF_INET;
  const std::int64_t bits = parse_integer(range.substr(slash + 1)).value_or(-1);
  std::array<unsigned char, 16> a{};
  std::array<unsigned char, 16> b{};
  if (bits < 0 || bits > 128 || inet_pton(family, first.c_str(), a.data()) != 1 ||
      inet_pton(family, host.c_str(), b.data()) != 1) {
    return false;
  }
  for (std::size_t bit = 0; bit < static_cast<std::size_t>(bits); ++bit) {
    if (((a[bit / 8] ^ b[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
  }
  return true;
}

bool names_host(std::string_view entry, const std::string& host, std::uint16_t port) {
  if (entry == "*" || entry == host) return true;
  if (contains(entry, "/")) return in_range(entry, host);
  if (const std::string suffix = fmt::format(":{}", port); entry.ends_with(suffix)) {
    entry.remove_suffix(suffix.size());
  }
  entry.remove_prefix(std::min(entry.size(), entry.find_first_not_of("*.[")));
  if (entry.ends_with(']')) entry.remove_suffix(1);
  return !entry.empty() && (host == entry || host.ends_with("." + std::string(entry)));
}

// As in curl, the lower-case name wins.
std::string in_either_case(const config::Environment& environment, std::string_view name) {
  const std::string lower = config::variable(environment, to_lower(name));
  return lower.empty() ? config::variable(environment, name) : lower;
}

std::string proxy_for(const config::Url& url, const config::Provider& settings,
                      const config::Environment& environment) {
  if (settings.proxy) return *settings.proxy;
  if (!url.tls || is_exempt(in_either_case(environment, "NO_PROXY"), url.host, url.port)) return {};
  return in_either_case(environment, "HTTPS_PROXY");
}

}  // namespace

bool is_exempt(std::string_view no_proxy, const std::string& host, std::uint16_t port) {
  while (!no_proxy.empty()) {
    const std::string_view entry = no_proxy.substr(0, no_proxy.find_first_of(", "));
    if (names_host(to_lower(entry), host, port)) return true;
    no_proxy.remove_prefix(std::min(no_proxy.size(), entry.size() + 1));
  }
  return false;
}

Result<Location> locate(std::string_view url, const config::Provider& settings,
                        const config::Environment& environment, Reach reach) {
  const auto parsed = config::parse_url(url);
  if (!parsed) return Error{"a URL " + parsed.error().message};
  net::Origin origin{.tls = parsed->tls, .host = parsed->host, .port = parsed->port};
  if (!settings.ca_file.empty()) {
    const auto pem = read_file(settings.ca_file);
    if (!pem) return Error{"ca_file: " + pem.error().message};
    if (!holds_certificate(*pem))
      return Error{fmt::format("ca_file: {} holds no PEM certificate", settings.ca_file)};
    origin.ca_file = settings.ca_file;
    origin.ca_version = std::hash<std::string>()(*pem);
  }

  const std::string proxy_url = reach == Reach::direct ? "" : proxy_for(*parsed, settings, environment);
  if (!proxy_url.empty()) {
    const auto proxy = config::parse_proxy_url(proxy_url);
    if (!proxy) return Error{"HTTPS_PROXY " + proxy.error().message};
    origin.proxy = {.host = proxy->host, .port = proxy->port};
    if (const std::string& credentials = proxy->credentials; !credentials.empty()) {
      origin.proxy->authorization =
          "Basic " + base64_encode(credentials + (contains(credentials, ":") ? "" : ":"));
    }
  }
  return Location{std::make_shared<const net::Origin>(std::move(origin)),
                  parsed->path + (parsed->query.empty() ? "" : "?") + parsed->query};
}

}  // namespace backstop::provider
