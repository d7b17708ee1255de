#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backstop/config/limits.hpp"

// Where a provider is, and how Backstop signs in to it.
namespace backstop::config {

enum class ProviderType { openai, azure, gemini, vertex, anthropic, bedrock };
enum class Api { unset, chat, responses };

// What is known of a type of provider beforehand.
struct ProviderTraits {
  std::string_view schema_profile = "openai-strict";  // the first form of a schema to try
  std::string_view otel_name = "openai";              // OpenTelemetry's gen_ai.provider.name
  bool watched_by_default = true;                     // if not, only where the config says `watch`
};

// Microsoft Entra ID, in place of an Azure key.
struct Entra {
  enum class Way { unused, client, managed_identity };
  Way way = Way::unused;
  std::string client_id;  // of a managed identity: empty for the one that the system assigned
  std::string client_secret;
  std::string federated_token_file;  // in place of the secret
  std::string identity_header;  // what App Service and Container Apps ask for; empty on a virtual machine
};

struct Google {
  std::string project;           // empty: the one in the credentials file
  std::string location;          // always set
  std::string credentials_file;  // empty: a key, or else the metadata server
  std::string metadata_url;
  std::string impersonation_url;
};

struct Aws {
  enum class Way { api_key, access_key, web_identity, container };
  Way way = Way::api_key;
  std::string region;

  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;

  std::string role_arn;
  std::string role_session_name;
  std::string web_identity_token_file;

  std::string container_url;
  std::string container_token;
  std::string container_token_file;  // wins over the token
};

struct Provider {
  std::string name;
  ProviderType type = ProviderType::openai;
  std::string vendor;  // as dialect::known_quirks names it
  ProviderTraits traits;
  std::string base_url;  // always set, without a trailing slash
  std::vector<std::string> api_keys;
  bool passthrough_key = false;
  Api api = Api::unset;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string ca_file;
  std::optional<std::string> proxy;  // unset: as the environment says; empty: none
  std::string api_version;           // Azure, Gemini and Vertex; empty for the usual one
  std::string token_url;             // Azure, Vertex, and AWS STS for Bedrock
  RateLimits limits;
  Entra entra;
  Google google;
  Aws aws;
};

// Vertex serves Claude in Anthropic's dialect, and every other model in Gemini's.
bool is_claude_on_vertex(const Provider& provider, std::string_view model);

// The first form of a schema to try with this model, as `schema_profile` spells it.
std::string_view usual_schema_profile(const Provider& provider, std::string_view model);

}  // namespace backstop::config
