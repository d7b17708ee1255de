#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backstop/config/limits.hpp"

// Where a provider is, and how Backstop signs in to it.
namespace backstop::config {

enum class ProviderType { openai, azure, gemini, vertex, anthropic, bedrock };
enum class Api { unset, chat, responses };

// Microsoft Entra ID, in place of an Azure key.
struct Entra {
  std::string client_id;  // empty: not used
  std::string client_secret;
  std::string federated_token_file;  // in place of the secret
};

// What is empty here is found as Google's own libraries find it.
struct Google {
  std::string project;
  std::string location;  // always set
  std::string credentials_file;
  std::string metadata_url;
  std::string impersonation_url;
};

struct Aws {
  std::string region;
  std::string access_key_id;  // empty: an API key is used
  std::string secret_access_key;
  std::string session_token;
};

struct Provider {
  std::string name;
  ProviderType type = ProviderType::openai;
  std::string vendor;    // as dialect::known_quirks names it
  std::string base_url;  // always set, without a trailing slash
  std::vector<std::string> api_keys;
  bool passthrough_key = false;
  Api api = Api::unset;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string ca_file;
  std::optional<std::string> proxy;  // unset: as the environment says; empty: none
  std::string api_version;           // Azure, Gemini and Vertex; empty for the usual one
  std::string token_url;             // Azure and Vertex
  RateLimits limits;
  Entra entra;
  Google google;
  Aws aws;
};

}  // namespace backstop::config
