#include "provider/sigv4.hpp"

#include <fmt/format.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <map>

#include "backstop/core/text.hpp"
#include "provider/crypto.hpp"

namespace backstop::provider {

Sigv4::Sigv4(const config::Provider& settings, const net::Origin& origin) : aws_(settings.aws) {
  const std::string date = "x-amz-date";
  std::map<std::string, std::string> headers{
      {"content-type", "application/json"}, {"host", origin.authority()}, {date, ""}};
  if (!aws_.session_token.empty()) headers.emplace("x-amz-security-token", aws_.session_token);
  for (const auto& header : settings.headers) {
    if (header.first.starts_with("x-amz-")) headers.insert(header);
  }
  for (auto& [name, value] : headers) {
    signed_names_ += (signed_names_.empty() ? "" : ";") + name;
    while (contains(value, "  ")) replace_all(value, "  ", " ");
    if (name != date)
      (name < date ? headers_before_date_ : headers_after_date_) += fmt::format("{}:{}\n", name, value);
  }
}

void Sigv4::sign(net::Outgoing& request, std::time_t now) const {
  using boost::algorithm::hex_lower;
  std::tm fields{};
  std::array<char, 32> buffer{};
  const std::string_view time(
      buffer.data(), std::strftime(buffer.data(), buffer.size(), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &fields)));
  const std::string_view day = time.substr(0, 8);
  const std::string scope = fmt::format("{}/{}/bedrock/aws4_request", day, aws_.region);

  // Every service but S3 signs the path encoded a second time.
  const std::string canonical = fmt::format(
      "{}\n{}\n\n{}x-amz-date:{}\n{}\n{}\n{}", request.method, percent_encode(request.target, "/"),
      headers_before_date_, time, headers_after_date_, signed_names_, hex_lower(sha256(request.body)));
  const std::string signature = hex_lower(hmac_sha256(
      key_for(day), fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, hex_lower(sha256(canonical)))));

  net::append_header(request.headers, "x-amz-date", time);
  if (!aws_.session_token.empty())
    net::append_header(request.headers, "x-amz-security-token", aws_.session_token);
  net::append_header(request.headers, "authorization",
                     fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                                 aws_.access_key_id, scope, signed_names_, signature));
}

std::string Sigv4::key_for(std::string_view day) const {
  const std::lock_guard lock(mutex_);
  if (key_day_ != day) {
    key_day_ = day;
    key_ = "AWS4" + aws_.secret_access_key;
    for (const std::string_view part : {day, std::string_view(aws_.region), {"bedrock"}, {"aws4_request"}}) {
      key_ = hmac_sha256(key_, part);
    }
  }
  return key_;
}

}  // namespace backstop::provider
