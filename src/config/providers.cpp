#include <fmt/format.h>

#include <algorithm>

#include "backstop/config/url.hpp"
#include "backstop/core/text.hpp"
#include "presets.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

constexpr std::size_t presets_without_a_file = 3;

const Preset& preset_of(const Node& provider) {
  Names names;
  for (const Preset& preset : presets()) names.push_back(preset.name);
  if (const Node* type = provider.find("type")) return presets()[read_choice(*type, names)];
  const auto named = std::ranges::find(presets(), provider.key, &Preset::name);
  if (named != presets().end()) return *named;
  for (const Node& member : members_of(provider)) {
    if (suggestion(member.key, {"type"}).ends_with('?'))
      refuse(member, "unknown key; did you mean \"type\"?");
  }
  refuse(provider, fmt::format("needs a `type`, one of {}", fmt::join(names, ", ")));
}

std::string read_url(const Node& node) {
  const auto url = parse_url(read_text(node));
  if (!url) refuse(node, url.error().message);
  if (!url->credentials.empty()) refuse(node, "cannot hold a user or password; use `api_key` or `headers`");
  if (!url->query.empty()) refuse(node, "cannot have a query; an API version goes in `api_version`");
  return node.text.substr(0, node.text.find_last_not_of("/?") + 1);
}

// Text that becomes part of a host or a path.
std::string read_url_part(const Node& node) {
  const std::string& text = read_text(node);
  if (percent_encode(text, ":") != text || contains(text, "..")) {
    refuse(node, "may hold only letters, digits, dots and dashes");
  }
  return text;
}

void read_keys(const Node& node, Provider& provider) {
  if (node.kind == Node::Kind::null) refuse(node, "has no value; give a key, or leave the line out");
  for (const Node& item : items_of(node)) {
    std::string key = read_secret(item);
    if (key == "passthrough") {
      provider.passthrough_key = true;
    } else if (!key.empty() && std::ranges::count(provider.api_keys, key) == 0) {
      provider.api_keys.push_back(std::move(key));
    }
  }
  if (provider.passthrough_key && !provider.api_keys.empty()) {
    refuse(node, "is either `passthrough` or keys, not both");
  }
}

void read_headers(const Node& map, Provider& provider) {
  const Names reserved{"host",    "content-length", "content-type", "content-encoding", "transfer-encoding",
                       "upgrade", "connection",     "expect",       "accept-encoding"};
  for (const Node& header : members_of(map)) {
    std::string name = to_lower(header.key);
    if (name.empty() || percent_encode(name) != name) refuse(header, "is not a valid header name");
    if (std::ranges::count(reserved, name) != 0) refuse(header, "Backstop sets this header itself");
    if (header.kind == Node::Kind::scalar && header.text.empty()) continue;
    if (std::ranges::count(provider.headers, name, &std::pair<std::string, std::string>::first) != 0) {
      refuse(header, "this header is repeated");
    }
    provider.headers.emplace_back(std::move(name), read_text(header));
  }
}

std::string read_proxy(const Node& node) {
  if (is_off(node)) return {};
  if (const auto url = parse_proxy_url(read_text(node)); !url) refuse(node, url.error().message);
  return node.text;
}

class ProviderReader {
 public:
  ProviderReader(const Node& node, const Source& source, const Environment& environment)
      : node_(node), file_(source.file_name), environment_(environment), preset_(preset_of(node)) {}

  Provider provider() {
    provider_ = {.name = node_.key, .type = preset_.type};
    read_fields(node_, fields());
    const bool says_key = node_.find("api_key") != nullptr || node_.find("api_keys") != nullptr;
    if (!says_key && provider_.base_url.empty() && provider_.aws.access_key_id.empty() &&
        !preset_.key_variable.empty()) {
      read_keys(variable_node(environment_, preset_.key_variable), provider_);
    }
    if (provider_.type == ProviderType::azure) finish_azure();
    if (provider_.type == ProviderType::vertex) finish_vertex();
    if (provider_.type == ProviderType::bedrock) finish_bedrock();
    if (provider_.base_url.empty()) provider_.base_url = preset_.base_url;
    const auto url = parse_url(provider_.base_url);
    if (!url) refuse(node_, "its address " + url.error().message);
    const Preset* host = preset_.name == "openai" ? preset_at(*url) : &preset_;
    if (provider_.vendor.empty()) provider_.vendor = host != nullptr ? host->name : "compatible";
    provider_.traits = host != nullptr ? host->traits : preset_.traits;
    return std::move(provider_);
  }

 private:
  using Read = std::string (*)(const Node&);
  static Field text(std::string_view name, std::string& value, Read read) {
    return {name, [&value, read](const Node& n) { value = read(n); }};
  }
  Field path(std::string_view name, std::string& value) {
    return {name, [this, &value](const Node& n) { value = is_off(n) ? "" : read_path(n, file_); }};
  }

  Fields fields() {
    Provider& p = provider_;
    Fields all{{"type", [](const Node&) {}},
               text("base_url", p.base_url, read_url),
               {"api_key", [&p](const Node& n) { read_keys(n, p); }},
               {"api_keys", [&p](const Node& n) { read_keys(n, p); }},
               {"headers", [&p](const Node& n) { read_headers(n, p); }},
               {"proxy", [&p](const Node& n) { p.proxy = read_proxy(n); }},
               path("ca_file", p.ca_file)};
    std::ranges::move(fields_of_type(), std::back_inserter(all));
    return all;
  }

  Fields fields_of_type() {
    Provider& p = provider_;
    const Field api{"api", [&p](const Node& n) {
                      p.api = read_choice(n, {"chat", "responses"}) == 0 ? Api::chat : Api::responses;
                    }};
    const Field api_version = text("api_version", p.api_version, read_url_part);
    const Field token_url = text("token_url", p.token_url, read_url);
    switch (p.type) {
      case ProviderType::openai:
        return {api, {"vendor", [&p](const Node& n) {
                        const Names vendors{"openai", "compatible"};
                        p.vendor = vendors[read_choice(n, vendors)];
                      }}};
      case ProviderType::azure:
        return {api,
                api_version,
                token_url,
                text("resource", resource_, read_url_part),
                text("tenant_id", tenant_, read_url_part),
                text("client_id", p.entra.client_id, read_url_part),
                text("client_secret", p.entra.client_secret, read_secret),
                path("federated_token_file", p.entra.federated_token_file)};
      case ProviderType::gemini:
        return {api_version};
      case ProviderType::vertex:
        return {api_version,
                token_url,
                text("project", p.google.project, read_url_part),
                text("location", p.google.location, read_url_part),
                path("credentials_file", p.google.credentials_file),
                text("metadata_url", p.google.metadata_url, read_url),
                text("impersonation_url", p.google.impersonation_url, read_url)};
      case ProviderType::bedrock:
        return {text("region", p.aws.region, read_url_part),
                text("access_key_id", p.aws.access_key_id, read_secret),
                text("secret_access_key", p.aws.secret_access_key, read_secret),
                text("session_token", p.aws.session_token, read_secret)};
      case ProviderType::anthropic:
        break;
    }
    return {};
  }

  bool has_key() const { return provider_.passthrough_key || !provider_.api_keys.empty(); }

  void fill(std::string& value, std::string_view name, Read read) const {
    const Node found = variable_node(environment_, name);
    if (value.empty() && !found.text.empty()) value = read(found);
  }

  void finish_azure() {
    if (provider_.base_url.empty()) {
      if (resource_.empty())
        refuse(node_, "needs `base_url`, such as https://NAME.openai.azure.com, or `resource`");
      provider_.base_url = fmt::format("https://{}.openai.azure.com", resource_);
    }
    const Entra& entra = provider_.entra;
    const bool has_proof = !entra.client_secret.empty() || !entra.federated_token_file.empty();
    if (entra.client_id.empty() && !has_proof) return;
    if (has_key()) refuse(node_, "has both `api_key` and an Entra ID client; keep one");
    if (entra.client_id.empty() || !has_proof || (tenant_.empty() && provider_.token_url.empty())) {
      refuse(node_, "Entra ID needs `tenant_id`, `client_id`, and `client_secret` or `federated_token_file`");
    }
    if (provider_.token_url.empty()) {
      provider_.token_url = fmt::format("https://login.microsoftonline.com/{}/oauth2/v2.0/token", tenant_);
    }
  }

  void finish_vertex() {
    Google& google = provider_.google;
    if (has_key() && !google.credentials_file.empty()) {
      refuse(node_, "has both `api_key` and `credentials_file`; keep one");
    }
    if (!has_key()) fill(google.project, "GOOGLE_CLOUD_PROJECT", read_url_part);
    fill(google.location, "GOOGLE_CLOUD_LOCATION", read_url_part);
    if (google.location.empty()) google.location = "global";
    if (!provider_.base_url.empty()) return;
    if (google.location == "global" || (has_key() && google.project.empty())) {
      provider_.base_url = "https://aiplatform.googleapis.com";
    } else if (google.location == "us" || google.location == "eu") {
      provider_.base_url = fmt::format("https://aiplatform.{}.rep.googleapis.com", google.location);
    } else {
      provider_.base_url = fmt::format("https://{}-aiplatform.googleapis.com", google.location);
    }
  }

  void finish_bedrock() {
    Aws& aws = provider_.aws;
    fill(aws.region, "AWS_REGION", read_url_part);
    fill(aws.region, "AWS_DEFAULT_REGION", read_url_part);
    if (aws.region.empty() && (provider_.base_url.empty() || !has_key())) {
      refuse(node_, "needs a `region`, or AWS_REGION in the environment");
    }
    if (provider_.base_url.empty()) {
      provider_.base_url = fmt::format("https://bedrock-runtime.{}.amazonaws.com", aws.region);
    }
    const bool says_access_key = !aws.access_key_id.empty() || !aws.secret_access_key.empty();
    if (has_key()) {
      if (says_access_key) refuse(node_, "has both `api_key` and an access key; keep one");
      return;
    }
    if (!says_access_key) {
      fill(aws.access_key_id, "AWS_ACCESS_KEY_ID", read_secret);
      fill(aws.secret_access_key, "AWS_SECRET_ACCESS_KEY", read_secret);
      fill(aws.session_token, "AWS_SESSION_TOKEN", read_secret);
    }
    if (aws.access_key_id.empty() || aws.secret_access_key.empty()) {
      refuse(node_,
             "needs `api_key`, or `access_key_id` and `secret_access_key` (or AWS_ACCESS_KEY_ID and "
             "AWS_SECRET_ACCESS_KEY in the environment)");
    }
  }

  const Node& node_;
  const std::string& file_;
  const Environment& environment_;
  const Preset& preset_;
  Provider provider_;
  std::string resource_;
  std::string tenant_;
};

bool points_at(const Url& url, const Address& listen) {
  const bool everywhere = listen.host == "0.0.0.0" || listen.host == "::";
  const bool same_host = (url.host == "localhost" ? "127.0.0.1" : url.host) == listen.host;
  return url.port == listen.port && (same_host || (everywhere && is_loopback_host(url.host)));
}

}  // namespace

Provider read_provider(const Node& node, const Address& listen, const Source& source,
                       const Environment& environment) {
  if (node.key.empty() || percent_encode(node.key) != node.key) {
    refuse(node, "a provider's name may hold only letters, digits, dots, dashes and underscores");
  }
  Provider provider = ProviderReader(node, source, environment).provider();
  if (points_at(*parse_url(provider.base_url), listen)) {
    refuse(node, fmt::format("{} is where Backstop itself listens; change `base_url` or `listen`",
                             provider.base_url));
  }
  return provider;
}

std::vector<Provider> providers_from(const Environment& environment) {
  std::vector<Provider> providers;
  for (const Preset& preset : presets().first(presets_without_a_file)) {
    if (variable(environment, preset.key_variable).empty()) continue;
    const Node node{.key = std::string(preset.name)};
    providers.push_back(ProviderReader(node, {}, environment).provider());
  }
  return providers;
}

}  // namespace backstop::config
