#include "backstop/config/url.hpp"

#include <arpa/inet.h>

#include <boost/url/parse.hpp>

#include "backstop/core/text.hpp"

namespace backstop::config {

Result<Url> parse_url(std::string_view text) {
  const std::string scheme = to_lower(text.substr(0, text.find("://")));
  if (scheme != "http" && scheme != "https") return Error{"must start with http:// or https://"};
  const auto parsed = boost::urls::parse_uri(text);
  if (!parsed || parsed->encoded_host().empty() || contains(parsed->encoded_host(), "%")) {
    return Error{"is not a valid URL"};
  }
  if (parsed->has_fragment()) return Error{"cannot have a part after #"};
  // The library's own port_number() wraps around.
  const auto port = parse_integer(parsed->has_port() ? parsed->port() : scheme == "https" ? "443" : "80");
  if (!port || *port < 1 || *port > 65535) return Error{"needs a port from 1 to 65535"};

  return Url{.tls = scheme == "https",
             .host = to_lower(parsed->encoded_host_address()),
             .port = static_cast<std::uint16_t>(*port),
             .path = std::string(parsed->encoded_path()),
             .query = std::string(parsed->encoded_query()),
             .credentials = parsed->userinfo()};
}

Result<Url> parse_proxy_url(std::string_view text) {
  auto url = parse_url((contains(text, "://") ? "" : "http://") + std::string(text));
  if (contains(text, "://") && !to_lower(text).starts_with("http://")) {
    return Error{"must start with http://; proxies that speak TLS or SOCKS are not supported"};
  }
  return url;
}

bool is_loopback_host(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return host.starts_with("127.");
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

}  // namespace backstop::config
