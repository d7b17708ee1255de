#include "backstop/provider/provider.hpp"

#include <fmt/format.h>

#include "backstop/core/text.hpp"
#include "provider/aws.hpp"
#include "provider/azure.hpp"
#include "provider/crypto.hpp"
#include "provider/dialect_choice.hpp"
#include "provider/google.hpp"
#include "provider/header_lines.hpp"
#include "provider/oauth.hpp"
#include "provider/paths.hpp"
#include "provider/sigv4.hpp"

namespace backstop::provider {
namespace {

using config::ProviderType;
using dialect::Id;

class HttpProvider final : public Provider {
 public:
  HttpProvider(const config::Provider& settings, std::shared_ptr<const net::Origin> origin, Paths paths,
               Credentials credentials)
      : settings_(settings),
        origin_(std::move(origin)),
        paths_(std::move(paths)),
        headers_(settings, credentials.quota_project),
        access_key_{.value = settings.aws.session_token,
                    .access_key_id = settings.aws.access_key_id,
                    .secret_access_key = settings.aws.secret_access_key} {
    if (credentials.source) tokens_ = std::make_shared<TokenKeeper>(std::move(credentials.source));
    if (settings.aws.way != config::Aws::Way::api_key) signer_.emplace(settings, *origin_);
  }

  Id dialect_for(const dialect::Endpoint& endpoint, std::string_view model, bool has_tools) const override {
    return choose_dialect(settings_, endpoint, model, has_tools);
  }

  bool ready(net::Loop& loop) override { return !tokens_ || tokens_->ready(loop); }

  void when_ready(net::Loop& loop, std::function<void(std::optional<Failure>)> done) override {
    if (tokens_) return tokens_->when_ready(loop, std::move(done));
    loop.post([done = std::move(done)] { done(std::nullopt); });
  }

  bool renew() override {
    if (tokens_) tokens_->renew();
    return tokens_ != nullptr;
  }

  std::string digest_of(std::string_view body) const override { return signer_ ? sha256(body) : ""; }

  Result<net::Outgoing> address(const CallSpec& call, std::string body) const override {
    auto target = paths_.target_for(call);
    if (!target) return target.error();
    net::Outgoing request{.origin = origin_,
                          .target = std::move(*target),
                          .headers = headers_.lines_for(call),
                          .body = std::move(body)};
    if (is_relayed(call)) request.method = call.caller.method;
    const std::shared_ptr<const Token> token = tokens_ ? tokens_->current() : nullptr;
    if (signer_) {
      signer_->sign(request, call.body_digest, token ? *token : access_key_, std::time(nullptr));
    } else if (token) {
      net::append_header(request.headers, "authorization", "Bearer " + token->value);
    }
    return request;
  }

  void redact(std::string& text) const override {
    if (tokens_) tokens_->redact(text);
  }

 private:
  const config::Provider settings_;
  const std::shared_ptr<const net::Origin> origin_;
  const Paths paths_;
  const HeaderLines headers_;
  const Token access_key_;  // of AWS, where the config has one
  std::shared_ptr<TokenKeeper> tokens_;
  std::optional<Sigv4> signer_;
};

Result<Credentials> credentials_from(const Result<TokenSource>& source) {
  if (!source) return source.error();
  return Credentials{*source};
}

// The source is empty where the config holds the keys.
Result<Credentials> credentials_for(const config::Provider& settings,
                                    const config::Environment& environment) {
  using config::Aws;
  using config::Entra;
  if (settings.entra.way == Entra::Way::client)
    return credentials_from(entra_client_source(settings, environment));
  if (settings.entra.way == Entra::Way::managed_identity)
    return credentials_from(managed_identity_source(settings, environment));
  if (settings.aws.way == Aws::Way::web_identity)
    return credentials_from(aws_web_identity_source(settings, environment));
  if (settings.aws.way == Aws::Way::container)
    return credentials_from(aws_container_source(settings, environment));
  if (settings.type != ProviderType::vertex || settings.passthrough_key || !settings.api_keys.empty()) {
    return Credentials{};
  }
  return find_google_credentials(settings, environment);
}

Result<std::shared_ptr<Provider>> assemble(const config::Provider& settings,
                                           const config::Environment& environment) {
  const auto base = locate(settings.base_url, settings, environment);
  if (!base) return base.error();
  auto credentials = credentials_for(settings, environment);
  if (!credentials) return credentials.error();

  const std::string project =
      settings.google.project.empty() ? credentials->project : settings.google.project;
  if (settings.type == ProviderType::vertex && credentials->source && project.empty() &&
      !contains(base->target, "/projects/")) {
    return Error{"needs a `project`, or GOOGLE_CLOUD_PROJECT in the environment"};
  }
  auto paths = Paths::make(settings, base->target, project);
  if (!paths) return paths.error();
  return std::shared_ptr<Provider>(
      std::make_shared<HttpProvider>(settings, base->origin, std::move(*paths), std::move(*credentials)));
}

}  // namespace

Result<std::shared_ptr<Provider>> Provider::make(const config::Provider& settings,
                                                 const config::Environment& environment) {
  auto provider = assemble(settings, environment);
  if (!provider) return Error{fmt::format("providers.{}: {}", settings.name, provider.error().message)};
  return provider;
}

}  // namespace backstop::provider
