#include "provider/oauth.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "backstop/core/file.hpp"
#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"
#include "provider/xml.hpp"

namespace backstop::provider {
namespace {

constexpr Duration token_timeout = std::chrono::seconds(15);

Failure no_token(FailureKind kind, std::string_view why) {
  return {.kind = kind, .detail = fmt::format("no access token: {}", why), .never_sent = true};
}

// What an error of OAuth, Google or AWS says.
std::string words_in(std::string_view body) {
  json::Document document;
  if (!document.parse(body)) {
    return xml_text(body, "ErrorResponse.Error.Code") + ' ' + xml_text(body, "ErrorResponse.Error.Message");
  }
  const json::Value root = document.root();
  return fmt::format("{} {}{}{}", root["error"].str(), root["error_description"].str(),
                     root["error"]["message"].str(), root["message"].str());
}

// Without the proof, which the error may quote.
std::string reason_in(std::string_view body, const std::string& proof) {
  std::string reason = words_in(body);
  for (const std::string& spelling : {proof, percent_encode(proof)})
    replace_all(reason, spelling, "[redacted]");
  return excerpt(trim(reason), 300);
}

Result<Token, Failure> judge(const Result<net::Response>& reply, const std::string& host,
                             const std::string& proof, const TokenReader& read) {
  if (!reply) return no_token(FailureKind::unreachable, fmt::format("{}: {}", host, reply.error().message));
  if (reply->status != 200) {
    const bool passing = reply->status >= 500 || reply->status == 429 || reply->status == 408;
    return no_token(
        passing ? FailureKind::unavailable : FailureKind::auth,
        trim(fmt::format("{} answered {} {}", host, reply->status, reason_in(reply->body, proof))));
  }
  Token token = read(reply->body);
  if (token.value.empty()) return no_token(FailureKind::unavailable, host + " answered without one");
  return token;
}

}  // namespace

std::string encode_form(std::initializer_list<std::pair<std::string_view, std::string_view>> fields) {
  std::string form;
  for (const auto& [name, value] : fields) {
    if (!value.empty()) form += fmt::format("{}{}={}", form.empty() ? "" : "&", name, percent_encode(value));
  }
  return form;
}

TokenRequest form_request(std::string body) {
  return {"content-type: application/x-www-form-urlencoded\r\n", std::move(body)};
}

Token read_oauth_token(std::string_view body) {
  json::Document document;
  if (!document.parse(body)) return {};
  const auto seconds_in = [&](std::string_view name) {
    const json::Value value = document.root()[name];
    return value.is_string() ? parse_integer(value.str()) : value.integer();
  };
  constexpr std::int64_t usual = 3600;
  std::int64_t seconds = seconds_in("expires_in").value_or(usual);
  // Azure's managed identities hand out a cached token, whose true end is `expires_on`.
  if (const auto end = seconds_in("expires_on"); end > std::time(nullptr)) {
    seconds = std::min(seconds, *end - std::time(nullptr));
  }
  return {std::string(document.root()["access_token"].str()), lifetime_of(seconds)};
}

Duration lifetime_of(std::int64_t seconds) {
  constexpr std::int64_t day = 86'400;
  return std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, day));
}

Token read_whole_token(std::string_view text) { return {std::string(trim(text))}; }

TokenSource exchange(TokenSource proof, Location where,
                     std::function<TokenRequest(const std::string& proof)> write, TokenReader read) {
  if (!where.target.starts_with('/')) where.target.insert(0, "/");
  return [proof = std::move(proof), where = std::move(where), write = std::move(write),
          read = std::move(read)](net::Loop& loop, const OnToken& done) {
    proof(loop, [&loop, where, write, read, done](const Result<Token, Failure>& held) {
      if (!held) return done(held);
      TokenRequest request = write(held->value);
      net::fetch(loop,
                 {.origin = where.origin,
                  .method = request.body.empty() ? "GET" : "POST",
                  .target = where.target,
                  .headers = std::move(request.headers),
                  .body = std::move(request.body)},
                 token_timeout,
                 [host = where.origin->host, sent = held->value, read,
                  done](const Result<net::Response>& reply) { done(judge(reply, host, sent, read)); });
    });
  };
}

TokenSource fixed_proof(std::string value) {
  return [value = std::move(value)](net::Loop& /*loop*/, const OnToken& done) { done(Token{value}); };
}

TokenSource proof_in_file(std::string path, TokenReader read) {
  return [path = std::move(path), read = std::move(read)](net::Loop& /*loop*/, const OnToken& done) {
    const auto text = read_file(path);
    if (!text) return done(no_token(FailureKind::auth, text.error().message));
    Token token = read(*text);
    if (token.value.empty()) return done(no_token(FailureKind::auth, path + " holds no token"));
    done(std::move(token));
  };
}

}  // namespace backstop::provider
