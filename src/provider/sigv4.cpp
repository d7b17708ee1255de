#include "provider/sigv4.hpp"

#include <fmt/format.h>

#include <array>
#include <boost/algorithm/hex.hpp>

#include "backstop/core/text.hpp"
#include "provider/crypto.hpp"

namespace backstop::provider {

Sigv4::Sigv4(const config::Provider& settings, const net::Origin& origin)
    : region_(settings.aws.region),
      fixed_headers_{{"content-type", "application/json"}, {"host", origin.authority()}} {
  for (auto [name, value] : settings.headers) {
    while (contains(value, "  ")) replace_all(value, "  ", " ");
    if (name.starts_with("x-amz-")) fixed_headers_.emplace(name, value);
  }
}

void Sigv4::sign(net::Outgoing& request, std::string_view body_digest, const Token& credentials,
                 std::time_t now) const {
  using boost::algorithm::hex_lower;
  std::tm fields{};
  std::array<char, 32> buffer{};
  const std::string_view time(
      buffer.data(), std::strftime(buffer.data(), buffer.size(), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &fields)));
  const std::string_view day = time.substr(0, 8);
  const std::string scope = fmt::format("{}/{}/bedrock/aws4_request", day, region_);

  std::map<std::string_view, std::string_view> headers(fixed_headers_.begin(), fixed_headers_.end());
  const auto add_signed = [&](std::string_view name, std::string_view value) {
    headers[name] = value;
    net::append_header(request.headers, name, value);
  };
  add_signed("x-amz-date", time);
  if (!credentials.value.empty()) add_signed("x-amz-security-token", credentials.value);
  std::string names;
  std::string lines;
  for (const auto& [name, value] : headers) {
    names.append(names.empty() ? "" : ";").append(name);
    lines.append(name).append(":").append(value).append("\n");
  }

  // Every service but S3 signs the path encoded a second time.
  const std::string canonical =
      fmt::format("{}\n{}\n\n{}\n{}\n{}", request.method, percent_encode(request.target, "/"), lines, names,
                  hex_lower(std::string(body_digest)));
  const std::string signature = hex_lower(
      hmac_sha256(key_for(day, credentials.secret_access_key),
                  fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, hex_lower(sha256(canonical)))));

  net::append_header(request.headers, "authorization",
                     fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                                 credentials.access_key_id, scope, names, signature));
}

std::string Sigv4::key_for(std::string_view day, const std::string& secret) const {
  const std::lock_guard lock(mutex_);
  if (key_day_ != day || key_secret_ != secret) {
    key_secret_ = secret;
    key_day_ = day;
    key_ = "AWS4" + secret;
    for (const std::string_view part : {day, std::string_view(region_), {"bedrock"}, {"aws4_request"}}) {
      key_ = hmac_sha256(key_, part);
    }
  }
  return key_;
}

}  // namespace backstop::provider
