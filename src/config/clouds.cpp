#include "clouds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "backstop/core/text.hpp"

namespace backstop::config {
namespace {

std::string copy_text(const Node& node) { return read_text(node); }

bool names_access_key(const Aws& aws) { return !aws.access_key_id.empty() || !aws.secret_access_key.empty(); }
bool names_web_identity(const Aws& aws) {
  return !aws.role_arn.empty() || !aws.web_identity_token_file.empty();
}
bool names_container(const Aws& aws) {
  return !aws.container_url.empty() || !aws.container_token_file.empty();
}

}  // namespace

bool names_aws_credentials(const Aws& aws) {
  return names_access_key(aws) || names_web_identity(aws) || names_container(aws);
}

Fields CloudReader::fields() {
  Provider& p = provider_;
  const Field token_url = text_field("token_url", p.token_url, read_base_url);
  switch (p.type) {
    case ProviderType::azure:
      return {token_url,
              text_field("resource", azure_resource_, read_url_part),
              text_field("tenant_id", azure_tenant_, read_url_part),
              text_field("client_id", p.entra.client_id, read_url_part),
              text_field("client_secret", p.entra.client_secret, read_secret),
              path_field("federated_token_file", p.entra.federated_token_file),
              {"managed_identity", [this](const Node& n) { managed_identity_ = read_bool(n); }},
              text_field("identity_header", p.entra.identity_header, read_secret)};
    case ProviderType::vertex:
      return {token_url,
              text_field("project", p.google.project, read_url_part),
              text_field("location", p.google.location, read_url_part),
              path_field("credentials_file", p.google.credentials_file),
              text_field("metadata_url", p.google.metadata_url, read_base_url),
              text_field("impersonation_url", p.google.impersonation_url, read_base_url)};
    case ProviderType::bedrock:
      return {token_url,
              text_field("region", p.aws.region, read_url_part),
              text_field("access_key_id", p.aws.access_key_id, read_secret),
              text_field("secret_access_key", p.aws.secret_access_key, read_secret),
              text_field("session_token", p.aws.session_token, read_secret),
              text_field("role_arn", p.aws.role_arn, copy_text),
              text_field("role_session_name", p.aws.role_session_name, copy_text),
              path_field("web_identity_token_file", p.aws.web_identity_token_file),
              text_field("container_credentials_url", p.aws.container_url, read_url),
              path_field("container_token_file", p.aws.container_token_file)};
    default:
      return {};
  }
}

void CloudReader::finish() {
  if (provider_.type == ProviderType::azure) finish_azure();
  if (provider_.type == ProviderType::vertex) finish_vertex();
  if (provider_.type == ProviderType::bedrock) finish_bedrock();
}

Field CloudReader::path_field(std::string_view name, std::string& value) {
  return {name, [this, &value](const Node& n) { value = is_off(n) ? "" : files_.path(n); }};
}

void CloudReader::fill(std::string& value, std::string_view variable_name, TextReader read) const {
  const Node found = variable_node(environment_, variable_name);
  if (value.empty() && !found.text.empty()) value = read(found);
}

void CloudReader::finish_azure() {
  if (provider_.base_url.empty()) {
    if (azure_resource_.empty())
      refuse(node_, "needs `base_url`, such as https://NAME.openai.azure.com, or `resource`");
    provider_.base_url = fmt::format("https://{}.openai.azure.com", azure_resource_);
  }
  Entra& entra = provider_.entra;
  const auto has_proof = [&] { return !entra.client_secret.empty() || !entra.federated_token_file.empty(); };
  if (!managed_identity_ && entra.client_id.empty() && !has_proof()) return;
  if (has_key()) refuse(node_, "has both `api_key` and an Entra ID client; keep one");
  if (managed_identity_) {
    if (has_proof())
      refuse(node_, "has both `managed_identity` and a client's secret or token file; keep one");
    find_managed_identity();
    if (entra.way == Entra::Way::managed_identity) return;
  }
  if (entra.client_id.empty() || !has_proof() || (azure_tenant_.empty() && provider_.token_url.empty())) {
    refuse(node_,
           "Entra ID needs `tenant_id`, `client_id`, and `client_secret` or `federated_token_file`; or else "
           "`managed_identity: true`");
  }
  entra.way = Entra::Way::client;
  if (!provider_.token_url.empty()) return;
  std::string authority;
  fill(authority, "AZURE_AUTHORITY_HOST", read_base_url);
  provider_.token_url =
      fmt::format("{}/{}/oauth2/v2.0/token",
                  authority.empty() ? "https://login.microsoftonline.com" : authority, azure_tenant_);
}

// Each of Azure's platforms hands out the identity in its own way, and says which in the environment.
void CloudReader::find_managed_identity() {
  Entra& entra = provider_.entra;
  fill(entra.client_id, "AZURE_CLIENT_ID", read_url_part);
  if (provider_.token_url.empty()) {
    // AKS gives a token to trade, as a client does.
    fill(entra.federated_token_file, "AZURE_FEDERATED_TOKEN_FILE", copy_text);
    fill(azure_tenant_, "AZURE_TENANT_ID", read_url_part);
    if (!entra.federated_token_file.empty()) return;
    fill(entra.identity_header, "IDENTITY_HEADER", read_secret);
    if (!entra.identity_header.empty()) fill(provider_.token_url, "IDENTITY_ENDPOINT", read_base_url);
  }
  if (provider_.token_url.empty())
    provider_.token_url = "http://169.254.169.254/metadata/identity/oauth2/token";
  entra.way = Entra::Way::managed_identity;
}

void CloudReader::finish_vertex() {
  Google& google = provider_.google;
  if (has_key() && !google.credentials_file.empty()) {
    refuse(node_, "has both `api_key` and `credentials_file`; keep one");
  }
  if (!has_key()) {
    fill(google.project, "GOOGLE_CLOUD_PROJECT", read_url_part);
    find_google_credentials_file();
    if (!google.credentials_file.empty()) files_.watch(google.credentials_file);
  }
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

// Looks where Google's own libraries look.
void CloudReader::find_google_credentials_file() {
  std::string& file = provider_.google.credentials_file;
  if (!file.empty() || !provider_.google.metadata_url.empty()) return;
  file = variable(environment_, "GOOGLE_APPLICATION_CREDENTIALS");
  if (file.starts_with('{'))
    refuse(node_, "GOOGLE_APPLICATION_CREDENTIALS must name a file, not hold its contents");
  if (!file.empty()) return;
  std::string folder = variable(environment_, "CLOUDSDK_CONFIG");
  if (folder.empty()) folder = variable(environment_, "HOME") + "/.config/gcloud";
  const std::string login = folder + "/application_default_credentials.json";
  std::error_code unreadable;
  if (std::filesystem::exists(login, unreadable)) file = login;
}

void CloudReader::finish_bedrock() {
  Aws& aws = provider_.aws;
  fill(aws.region, "AWS_REGION", read_url_part);
  fill(aws.region, "AWS_DEFAULT_REGION", read_url_part);
  if (aws.region.empty() && (provider_.base_url.empty() || !has_key())) {
    refuse(node_, "needs a `region`, or AWS_REGION in the environment");
  }
  if (provider_.base_url.empty()) {
    provider_.base_url = fmt::format("https://bedrock-runtime.{}.amazonaws.com", aws.region);
  }
  aws.way = has_key() || names_aws_credentials(aws) ? aws_way_in_file() : aws_way_in_environment();
  if (aws.way == Aws::Way::access_key) find_access_key();
  if (aws.way == Aws::Way::web_identity) find_web_identity();
  if (aws.way == Aws::Way::container) find_container_endpoint();
}

Aws::Way CloudReader::aws_way_in_file() const {
  const Aws& aws = provider_.aws;
  if (std::ranges::count(
          std::array{has_key(), names_access_key(aws), names_web_identity(aws), names_container(aws)}, true) >
      1) {
    refuse(
        node_,
        "has more than one of `api_key`, an access key, a web identity and container credentials; keep one");
  }
  if (has_key()) return Aws::Way::api_key;
  if (names_access_key(aws)) return Aws::Way::access_key;
  return names_web_identity(aws) ? Aws::Way::web_identity : Aws::Way::container;
}

// In the order of AWS's own SDKs.
Aws::Way CloudReader::aws_way_in_environment() const {
  const auto is_set = [&](std::string_view name) { return !variable(environment_, name).empty(); };
  if (is_set("AWS_ACCESS_KEY_ID")) return Aws::Way::access_key;
  if (is_set("AWS_WEB_IDENTITY_TOKEN_FILE")) return Aws::Way::web_identity;
  if (is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
    return Aws::Way::container;
  }
  refuse(node_,
         "needs `api_key`, or `access_key_id` and `secret_access_key`; or in the environment "
         "AWS_ACCESS_KEY_ID, or the role that EKS or ECS gives a container");
}

void CloudReader::find_access_key() {
  Aws& aws = provider_.aws;
  if (!names_access_key(aws)) {
    fill(aws.access_key_id, "AWS_ACCESS_KEY_ID", read_secret);
    fill(aws.secret_access_key, "AWS_SECRET_ACCESS_KEY", read_secret);
    fill(aws.session_token, "AWS_SESSION_TOKEN", read_secret);
  }
  if (aws.access_key_id.empty() || aws.secret_access_key.empty()) {
    refuse(node_,
           "needs both `access_key_id` and `secret_access_key` (or AWS_ACCESS_KEY_ID and "
           "AWS_SECRET_ACCESS_KEY in the environment)");
  }
}

void CloudReader::find_web_identity() {
  Aws& aws = provider_.aws;
  fill(aws.role_arn, "AWS_ROLE_ARN", copy_text);
  fill(aws.web_identity_token_file, "AWS_WEB_IDENTITY_TOKEN_FILE", copy_text);
  if (aws.role_arn.empty() || aws.web_identity_token_file.empty()) {
    refuse(node_,
           "a web identity needs both `role_arn` and `web_identity_token_file` (or AWS_ROLE_ARN and "
           "AWS_WEB_IDENTITY_TOKEN_FILE in the environment)");
  }
  fill(aws.role_session_name, "AWS_ROLE_SESSION_NAME", copy_text);
  if (aws.role_session_name.empty()) aws.role_session_name = "backstop";
  fill(provider_.token_url, "AWS_ENDPOINT_URL_STS", read_base_url);
  fill(provider_.token_url, "AWS_ENDPOINT_URL", read_base_url);
  if (provider_.token_url.empty())
    provider_.token_url = fmt::format("https://sts.{}.amazonaws.com", aws.region);
}

// The environment's token goes only to the environment's address.
void CloudReader::find_container_endpoint() {
  Aws& aws = provider_.aws;
  if (!aws.container_url.empty()) return;
  if (const Node path = variable_node(environment_, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
      !path.text.empty()) {
    if (!read_text(path).starts_with('/')) refuse(path, "must start with /");
    aws.container_url = "http://169.254.170.2" + path.text;
  }
  fill(aws.container_url, "AWS_CONTAINER_CREDENTIALS_FULL_URI", read_url);
  if (aws.container_url.empty()) refuse(node_, "`container_token_file` needs a `container_credentials_url`");
  fill(aws.container_token_file, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", copy_text);
  fill(aws.container_token, "AWS_CONTAINER_AUTHORIZATION_TOKEN", copy_text);
}

}  // namespace backstop::config
