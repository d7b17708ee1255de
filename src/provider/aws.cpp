#include "provider/aws.hpp"

#include <algorithm>
#include <ctime>

#include "backstop/core/json.hpp"
#include "provider/oauth.hpp"
#include "provider/xml.hpp"

namespace backstop::provider {
namespace {

// `expiration` is in UTC, as in 2027-01-04T15:00:00Z. Without one, the credentials are asked for again soon.
Duration time_until(const std::string& expiration) {
  std::tm fields{};
  if (strptime(expiration.c_str(), "%Y-%m-%dT%H:%M:%S", &fields) == nullptr) return std::chrono::minutes(15);
  return lifetime_of(timegm(&fields) - std::time(nullptr));
}

// `field` gives a member of the credentials by its name.
template <class Field>
Token temporary_credentials(const Field& field, const char* token_name) {
  Token token{.value = field(token_name),
              .lifetime = time_until(field("Expiration")),
              .access_key_id = field("AccessKeyId"),
              .secret_access_key = field("SecretAccessKey")};
  return token.access_key_id.empty() || token.secret_access_key.empty() ? Token{} : token;
}

Token read_sts_credentials(std::string_view body) {
  const std::string path = "AssumeRoleWithWebIdentityResponse.AssumeRoleWithWebIdentityResult.Credentials.";
  return temporary_credentials([&](const char* name) { return xml_text(body, path + name); }, "SessionToken");
}

Token read_container_credentials(std::string_view body) {
  json::Document document;
  if (!document.parse(body)) return {};
  return temporary_credentials([&](const char* name) { return std::string(document.root()[name].str()); },
                               "Token");
}

}  // namespace

Result<TokenSource> aws_web_identity_source(const config::Provider& settings,
                                            const config::Environment& environment) {
  const auto where = locate(settings.token_url, settings, environment);
  if (!where) return where.error();
  const config::Aws& aws = settings.aws;
  const auto write = [role = aws.role_arn, session = aws.role_session_name](const std::string& proof) {
    return form_request(encode_form({{"Action", "AssumeRoleWithWebIdentity"},
                                     {"Version", "2011-06-15"},
                                     {"RoleArn", role},
                                     {"RoleSessionName", session},
                                     {"WebIdentityToken", proof}}));
  };
  return exchange(proof_in_file(aws.web_identity_token_file, read_whole_token), *where, write,
                  read_sts_credentials);
}

Result<TokenSource> aws_container_source(const config::Provider& settings,
                                         const config::Environment& environment) {
  const config::Aws& aws = settings.aws;
  const auto where = locate(aws.container_url, settings, environment, Reach::direct);
  if (!where) return where.error();
  const auto write = [](const std::string& proof) {
    TokenRequest request;
    if (!proof.empty()) net::append_header(request.headers, "authorization", proof);
    return request;
  };
  return exchange(aws.container_token_file.empty()
                      ? fixed_proof(aws.container_token)
                      : proof_in_file(aws.container_token_file, read_whole_token),
                  *where, write, read_container_credentials);
}

}  // namespace backstop::provider
