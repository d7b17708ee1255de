#include "provider/google.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "backstop/core/file.hpp"
#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "provider/crypto.hpp"
#include "provider/oauth.hpp"

namespace backstop::provider {
namespace {

constexpr std::string_view cloud_scope = "https://www.googleapis.com/auth/cloud-platform";
constexpr std::string_view oauth_url = "https://oauth2.googleapis.com/token";
constexpr std::int64_t hour_in_seconds = 3600;

std::string_view either(std::string_view chosen, std::string_view otherwise) {
  return chosen.empty() ? otherwise : chosen;
}

std::string base64_url(std::string_view bytes) {
  std::string text = base64_encode(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

TokenSource signed_assertion(json::Value account, Rs256Signer sign) {
  std::string header;
  json::Writer(header)
      .begin_object()
      .string_if("alg", "RS256")
      .string_if("typ", "JWT")
      .string_if("kid", account["private_key_id"].str())
      .end_object();
  return [header = base64_url(header), email = std::string(account["client_email"].str()),
          audience = std::string(either(account["token_uri"].str(), oauth_url)),
          sign = std::move(sign)](net::Loop& /*loop*/, const OnToken& done) {
    const std::int64_t now = std::time(nullptr);
    std::string claims;
    json::Writer writer(claims);
    writer.begin_object().string_if("iss", email).string_if("scope", cloud_scope).string_if("aud", audience);
    writer.key("iat").integer(now).key("exp").integer(now + hour_in_seconds).end_object();
    const std::string content = header + "." + base64_url(claims);
    done(Token{content + "." + base64_url(sign(content))});
  };
}

TokenReader member_reader(std::string name) {
  return [name = std::move(name)](std::string_view body) {
    json::Document document;
    if (!document.parse(body)) return Token{};
    // Of an impersonated account this is the lifetime that was asked for.
    return Token{std::string(document.root()[name].str()), std::chrono::seconds(hour_in_seconds)};
  };
}

std::optional<Error> lacking(json::Value file, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (file[name].str().empty()) return Error{fmt::format("it has no \"{}\"", name)};
  }
  return std::nullopt;
}

// Turns each type of credentials file into the steps that get a token.
class SignIn {
 public:
  SignIn(const config::Provider& settings, const config::Environment& environment)
      : settings_(settings), environment_(environment) {}

  Result<TokenSource> by_file(json::Value file) const {
    const std::string_view type = file["type"].str();
    Result<TokenSource> source = Error{
        "its type is none of service_account, authorized_user, external_account and "
        "impersonated_service_account"};
    if (type == "service_account") source = by_service_account(file);
    if (type == "authorized_user") source = by_login(file);
    if (type == "external_account") source = by_federation(file);
    if (type == "impersonated_service_account") source = by_file(file["source_credentials"]);
    return source && file["service_account_impersonation_url"] ? impersonating(*source, file) : source;
  }

  Result<TokenSource> by_metadata_server() const {
    const std::string host = config::variable(environment_, "GCE_METADATA_HOST");
    const std::string usual = fmt::format("http://{}", either(host, "metadata.google.internal"));
    const auto where = locate(fmt::format("{}/computeMetadata/v1/instance/service-accounts/default/token",
                                          either(settings_.google.metadata_url, usual)),
                              settings_, environment_, Reach::direct);
    if (!where) return Error{"GCE_METADATA_HOST must be a host, with or without a port"};
    return exchange(fixed_proof(""), *where, [](const std::string&) {
      return TokenRequest{.headers = "metadata-flavor: Google\r\n"};
    });
  }

 private:
  // Posts `form` and the proof, which is its last field.
  Result<TokenSource> grant(TokenSource proof, std::string_view url, const std::string& form,
                            std::string_view proof_name) const {
    const auto where = locate(either(settings_.token_url, url), settings_, environment_);
    if (!where) return where.error();
    return exchange(std::move(proof), *where, [form, proof_name](const std::string& value) {
      return form_request(form + "&" + encode_form({{proof_name, value}}));
    });
  }

  Result<TokenSource> by_service_account(json::Value file) const {
    if (const auto error = lacking(file, {"client_email", "private_key"})) return *error;
    const auto signer = make_rs256_signer(file["private_key"].str());
    if (!signer) return signer.error();
    return grant(signed_assertion(file, *signer), either(file["token_uri"].str(), oauth_url),
                 encode_form({{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"}}), "assertion");
  }

  Result<TokenSource> by_login(json::Value file) const {
    if (const auto error = lacking(file, {"client_id", "client_secret", "refresh_token"})) return *error;
    return grant(fixed_proof(std::string(file["refresh_token"].str())),
                 either(file["token_uri"].str(), oauth_url),
                 encode_form({{"grant_type", "refresh_token"},
                              {"client_id", file["client_id"].str()},
                              {"client_secret", file["client_secret"].str()}}),
                 "refresh_token");
  }

  Result<TokenSource> by_federation(json::Value file) const {
    if (const auto error = lacking(file, {"audience", "subject_token_type"})) return *error;
    const auto subject = subject_token(file["credential_source"]);
    if (!subject) return subject.error();
    const json::Value billed = file["workforce_pool_user_project"];
    return grant(
        *subject, either(file["token_url"].str(), "https://sts.googleapis.com/v1/token"),
        encode_form({{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                     {"audience", file["audience"].str()},
                     {"scope", cloud_scope},
                     {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
                     {"subject_token_type", file["subject_token_type"].str()},
                     {"options", billed ? fmt::format(R"({{"userProject":{}}})", billed.raw()) : ""}}),
        "subject_token");
  }

  Result<TokenSource> subject_token(json::Value from) const {
    const json::Value format = from["format"];
    const TokenReader read = format["type"].str() == "json"
                                 ? member_reader(std::string(format["subject_token_field_name"].str()))
                                 : read_whole_token;
    if (from["file"]) return proof_in_file(std::string(from["file"].str()), read);
    if (!from["url"] || from["environment_id"]) {
      return Error{
          "its credential_source must be a file or a URL; AWS and executable sources are not supported"};
    }
    // A plain address is the platform's own, on this machine or link, where no proxy can go.
    const std::string_view url = from["url"].str();
    const auto where =
        locate(url, settings_, environment_, url.starts_with("http:") ? Reach::direct : Reach::as_configured);
    if (!where) return where.error();
    TokenRequest request;
    for (const json::Value header : from["headers"]) {
      net::append_header(request.headers, percent_encode(header.key()), header.str());
    }
    return exchange(fixed_proof(""), *where, [request](const std::string&) { return request; }, read);
  }

  Result<TokenSource> impersonating(TokenSource source, json::Value file) const {
    const auto where =
        locate(either(settings_.google.impersonation_url, file["service_account_impersonation_url"].str()),
               settings_, environment_);
    if (!where) return where.error();
    std::string body;
    json::Writer writer(body);
    writer.begin_object().key("scope").begin_array().string(cloud_scope).end_array();
    writer.string_if("lifetime", fmt::format("{}s", hour_in_seconds))
        .value_if("delegates", file["delegates"]);
    writer.end_object();
    const auto write = [body](const std::string& token) {
      TokenRequest request{"content-type: application/json\r\n", body};
      net::append_header(request.headers, "authorization", "Bearer " + token);
      return request;
    };
    return exchange(std::move(source), *where, write, member_reader("accessToken"));
  }

  const config::Provider& settings_;
  const config::Environment& environment_;
};

}  // namespace

Result<Credentials> find_google_credentials(const config::Provider& settings,
                                            const config::Environment& environment) {
  const SignIn sign_in(settings, environment);
  const std::string& path = settings.google.credentials_file;
  if (path.empty()) {
    const auto source = sign_in.by_metadata_server();
    if (!source) return source.error();
    return Credentials{*source};
  }

  auto text = read_file(path);
  if (!text) return text.error();
  replace_all(*text, "\uFEFF", "");
  json::Document document;
  // The parser's own message could quote the private key.
  if (!document.parse(*text)) return Error{fmt::format("the credentials file {} is not JSON in UTF-8", path)};
  const json::Value file = document.root();
  const auto source = sign_in.by_file(file);
  if (!source)
    return Error{fmt::format("the credentials file {} cannot be used: {}", path, source.error().message)};
  const std::string_view quota_project = file["quota_project_id"].str();
  return Credentials{*source, std::string(either(file["project_id"].str(), quota_project)),
                     std::string(quota_project)};
}

}  // namespace backstop::provider
