#include "provider/paths.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backstop/core/text.hpp"

namespace backstop::provider {
namespace {

using config::ProviderType;
using dialect::Operation;

template <class... Parts>
std::string joined(const Parts&... parts) {
  std::string text;
  text.reserve((std::string_view(parts).size() + ...));
  (text.append(parts), ...);
  return text;
}

bool cut_suffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.remove_suffix(suffix.size());
  return found;
}

bool cut_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

// Takes /projects/P/locations/L off the start of `path`, and gives it.
std::string_view cut_scope(std::string_view& path) {
  constexpr std::string_view projects = "/projects/";
  constexpr std::string_view locations = "/locations/";
  const std::size_t middle = path.find('/', projects.size());
  if (!path.starts_with(projects) || middle == std::string_view::npos ||
      !path.substr(middle).starts_with(locations)) {
    return {};
  }
  const std::string_view scope = path.substr(0, path.find('/', middle + locations.size()));
  path.remove_prefix(scope.size());
  return scope;
}

// Whether some server on the way could read `text` as a step up, however often it decodes it.
bool could_climb(std::string_view text, int decodings_left = 3) {
  if (contains(text, "%")) {
    const std::string decoded = percent_decode(text);
    if (decoded != text) return decodings_left == 0 || could_climb(decoded, decodings_left - 1);
  }
  bool only_dots = true;
  bool has_dot = false;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ' || c == '\\') return true;
    const bool ends_name = c == '/' || c == ';' || c == '?' || c == '#';
    if (ends_name && only_dots && has_dot) return true;
    only_dots = c == '/' || (only_dots && (c == '.' || c == ' '));
    has_dot = c != '/' && (has_dot || c == '.');
  }
  return only_dots && has_dot;
}

Result<std::string> model_segment(std::string_view model, std::string_view keep = {}) {
  if (model.empty() || could_climb(model)) return Error{"the model's name cannot be part of a URL"};
  return percent_encode(model, keep);
}

// For the dialects whose paths do not name the model.
std::string_view operation_path(const CallSpec& call) {
  const dialect::Traits& traits = dialect::traits_of(call.dialect);
  if (call.endpoint.operation == Operation::embed) return traits.embed_path;
  return call.endpoint.operation == Operation::count_tokens ? traits.count_path : traits.generate_path;
}

void add_parameter(std::string& target, std::string_view parameter) {
  (target += contains(target, "?") ? '&' : '?') += parameter;
}

// The caller's query, less its credentials and the choices that are the config's.
void add_callers_query(std::string& target, const net::Request& caller) {
  static constexpr auto withheld =
      std::to_array<std::string_view>({"key", "api-key", "api_key", "access_token", "oauth_token",
                                       "bearer_token", "userproject", "api-version"});
  std::string_view query = std::string_view(caller.target).substr(caller.path().size());
  while (!query.empty()) {
    query.remove_prefix(1);
    const std::string_view parameter = query.substr(0, query.find('&'));
    query.remove_prefix(parameter.size());
    std::string name = to_lower(percent_decode(parameter.substr(0, parameter.find('='))));
    std::erase(name, '$');
    if (!name.empty() && std::ranges::count(withheld, name) == 0) add_parameter(target, parameter);
  }
}

// People paste the URL of an endpoint, or a bare host, where the SDK wants the part up to /v1.
std::string openai_root(std::string_view base, std::string_view vendor) {
  if (!cut_suffix(base, "/chat/completions")) cut_suffix(base, "/responses");
  if (vendor == "groq" && !base.ends_with("/v1")) {
    cut_suffix(base, "/openai");
    return joined(base, "/openai/v1");
  }
  if (!base.empty() || vendor == "compatible" || vendor == "deepseek") return std::string(base);
  return vendor == "openrouter" ? "/api/v1" : "/v1";
}

}  // namespace

Family family_of(ProviderType type) {
  if (type == ProviderType::gemini || type == ProviderType::vertex) return Family::google;
  if (type == ProviderType::anthropic) return Family::anthropic;
  return type == ProviderType::bedrock ? Family::bedrock : Family::openai;
}

Result<Paths> Paths::make(const config::Provider& settings, std::string_view base, std::string_view project) {
  Paths paths;
  paths.type_ = settings.type;
  paths.version_ = settings.api_version;
  switch (settings.type) {
    case ProviderType::openai:
      paths.root_ = openai_root(base, settings.vendor);
      break;
    case ProviderType::azure:
      if (contains(base, "/deployments/")) {
        return Error{"base_url must end before /openai/deployments; the deployment is the target's model"};
      }
      for (const std::string_view suffix : {"/v1", "/deployments", "/openai"}) cut_suffix(base, suffix);
      if (paths.version_ == "v1") paths.version_.clear();
      paths.names_deployments_ = paths.version_.starts_with("20");
      paths.root_ = joined(base, paths.names_deployments_ ? "/openai" : "/openai/v1");
      break;
    case ProviderType::gemini:
    case ProviderType::vertex: {
      cut_suffix(base, "/models");
      cut_suffix(base, "/publishers/google");
      if (!project.empty()) {
        paths.scope_ =
            fmt::format("/projects/{}/locations/{}", percent_encode(project, ":"), settings.google.location);
      }
      std::string_view tail = base.substr(std::min(base.size(), base.rfind("/projects/")));
      if (const std::string_view scope = cut_scope(tail); !scope.empty() && cut_suffix(base, scope)) {
        paths.scope_ = scope;
      }
      std::string_view version = settings.type == ProviderType::vertex ? "/v1beta1" : "/v1beta";
      for (const std::string_view known : {"/v1", "/v1alpha", "/v1beta", "/v1beta1"}) {
        if (cut_suffix(base, known)) version = known;
      }
      paths.version_is_fixed_ = !paths.version_.empty();
      if (!paths.version_is_fixed_) paths.version_ = version.substr(1);
      paths.root_ = base;
      break;
    }
    case ProviderType::anthropic:
      if (!cut_suffix(base, "/v1/messages")) cut_suffix(base, "/v1");
      paths.root_ = joined(base, "/v1");
      break;
    case ProviderType::bedrock:
      paths.root_ = base;
      break;
  }
  return paths;
}

Result<std::string> Paths::target_for(const CallSpec& call) const {
  const Operation operation = call.endpoint.operation;
  if (is_relayed(call)) return relayed_target(call);
  const Family family = family_of(type_);
  if (family == Family::openai) return openai_target(call);
  if (type_ == ProviderType::vertex && call.dialect == dialect::Id::anthropic)
    return vertex_claude_target(call);
  if (family == Family::google) return google_target(call);
  if (operation == Operation::embed) return Error{"this provider's API has no embeddings"};

  if (family == Family::anthropic) {
    const bool beta = call.endpoint.dialect == dialect::Id::anthropic && call.caller.query("beta") == "true";
    return joined(root_, operation_path(call), beta ? "?beta=true" : "");
  }
  const auto model = model_segment(call.model);
  if (!model) return model.error();
  if (operation == Operation::count_tokens) return joined(root_, "/model/", *model, "/count-tokens");
  return joined(root_, "/model/", *model, call.stream ? "/converse-stream" : "/converse");
}

Result<std::string> Paths::openai_target(const CallSpec& call) const {
  const std::string_view path = operation_path(call);
  if (version_.empty()) return joined(root_, path);
  if (!names_deployments_ || path.starts_with("/responses"))
    return joined(root_, path, "?api-version=", version_);
  const auto deployment = model_segment(call.model);
  if (!deployment) return deployment.error();
  return joined(root_, "/deployments/", *deployment, path, "?api-version=", version_);
}

// A caller who speaks this very API keeps its version, since the fields differ between versions.
std::string_view Paths::google_version(const dialect::Endpoint& endpoint) const {
  const bool vertex = type_ == ProviderType::vertex;
  const std::string& asked = endpoint.version;
  const bool exists =
      asked == "v1" || (vertex ? asked == "v1beta1" : asked == "v1beta" || asked == "v1alpha");
  return !version_is_fixed_ && exists && endpoint.vertex == vertex ? asked : version_;
}

Result<std::string> Paths::google_target(const CallSpec& call) const {
  const bool vertex = type_ == ProviderType::vertex;
  std::string_view name = call.model;
  std::string_view collection = vertex ? "/publishers/google/models/" : "/models/";
  if (cut_prefix(name, vertex ? "endpoints/" : "tunedModels/")) {
    collection = vertex ? "/endpoints/" : "/tunedModels/";
  } else {
    cut_prefix(name, "publishers/");
    cut_prefix(name, "google/");
    cut_prefix(name, "models/");
  }
  const auto model = model_segment(contains(name, "/") ? "" : name, "@");
  if (!model) return model.error();

  std::string_view verb = call.stream ? "streamGenerateContent?alt=sse" : "generateContent";
  if (call.endpoint.operation != Operation::generate) {
    verb = call.verb.empty() ? call.endpoint.verb : call.verb;
    if (verb.empty() || percent_encode(verb) != verb) return Error{"the verb cannot be part of a URL"};
  }
  return joined(root_, "/", google_version(call.endpoint), scope_, collection, *model, ":", verb);
}

Result<std::string> Paths::vertex_claude_target(const CallSpec& call) const {
  if (call.endpoint.operation == Operation::embed) return Error{"Claude has no embeddings"};
  if (scope_.empty()) return Error{"Claude on Vertex needs a `project`"};
  std::string_view name = call.model;
  for (const std::string_view prefix : {"publishers/", "anthropic/", "models/"}) cut_prefix(name, prefix);
  if (call.endpoint.operation == Operation::count_tokens) name = "count-tokens";
  const auto model = model_segment(contains(name, "/") ? "" : name, "@");
  if (!model) return model.error();
  return joined(root_, "/v1", scope_, "/publishers/anthropic/models/", *model,
                call.stream ? ":streamRawPredict" : ":rawPredict");
}

Result<std::string> Paths::relayed_target(const CallSpec& call) const {
  if (family_of(call.endpoint.dialect) != family_of(type_)) {
    return Error{"this endpoint belongs to another provider's API"};
  }
  const bool lists = call.endpoint.operation == Operation::list_models;
  const std::string models =
      call.endpoint.model.empty() ? "/models" : "/models/" + percent_encode(call.endpoint.model, "/:@");
  std::string_view rest = lists ? models : call.endpoint.rest;
  if (!rest.starts_with('/') || contains(rest, "//") || could_climb(rest)) {
    return Error{"the path would leave the provider's base URL"};
  }

  std::string target = root_;
  if (family_of(type_) == Family::google) {
    for (const std::string_view media : {"/upload/", "/download/"}) {
      if (call.caller.path().starts_with(media)) target += media.substr(0, media.size() - 1);
    }
    (target += '/') += google_version(call.endpoint);
    // The token may be good for other projects too; the config says which one is used.
    cut_scope(rest);
    if (type_ == ProviderType::vertex) target += lists ? "/publishers/google" : scope_;
  }
  target += percent_encode(rest, "/%:@!$&'()*+,;=");
  if (type_ == ProviderType::azure && !version_.empty()) add_parameter(target, "api-version=" + version_);
  add_callers_query(target, call.caller);
  return target;
}

}  // namespace backstop::provider
