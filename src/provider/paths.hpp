#pragma once

#include <string>
#include <string_view>

#include "backstop/dialect/dialect.hpp"
#include "backstop/provider/provider.hpp"

namespace backstop::provider {

using dialect::Family;
inline Family family_of(dialect::Id id) { return dialect::traits_of(id).family; }
Family family_of(config::ProviderType type);

// Whether the call is the caller's own request, passed through.
inline bool is_relayed(const CallSpec& call) {
  return call.endpoint.operation == dialect::Operation::pass_through ||
         call.endpoint.operation == dialect::Operation::list_models;
}

// The path and query of each call to one provider.
class Paths {
 public:
  // `base` is the path of base_url, and `project` that of Vertex, or empty.
  static Result<Paths> make(const config::Provider& settings, std::string_view base,
                            std::string_view project);

  Result<std::string> target_for(const CallSpec& call) const;

 private:
  Result<std::string> openai_target(const CallSpec& call) const;
  Result<std::string> google_target(const CallSpec& call) const;
  Result<std::string> vertex_claude_target(const CallSpec& call) const;
  Result<std::string> relayed_target(const CallSpec& call) const;
  std::string_view google_version(const dialect::Endpoint& endpoint) const;

  config::ProviderType type_ = config::ProviderType::openai;
  std::string root_;
  std::string version_;             // Google: for callers who name none. Azure: the api-version, if any
  bool version_is_fixed_ = false;   // Google
  std::string scope_;               // Vertex: /projects/P/locations/L, or empty in express mode
  bool names_deployments_ = false;  // Azure's dated API
};

}  // namespace backstop::provider
