#include "gateway/request/request.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "backstop/core/random.hpp"
#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

// One call, which may take as long as it likes while bytes keep coming.
config::Policy pass_through_policy(const config::Policy& defaults) {
  const Duration silence = defaults.timeouts.attempt;
  return {.attempts = 1,
          .timeouts = {.connect = defaults.timeouts.connect,
                       .first_token = silence,
                       .idle = silence,
                       .attempt = silence,
                       .total = silence},
          .auto_hedge = false,
          .queue = std::nullopt,
          .resume = false};
}

}  // namespace

config::ProviderType own_type(const dialect::Endpoint& endpoint) {
  using config::ProviderType;
  if (endpoint.vertex) return ProviderType::vertex;
  const dialect::Family family = dialect::traits_of(endpoint.dialect).family;
  if (family == dialect::Family::google) return ProviderType::gemini;
  return family == dialect::Family::anthropic ? ProviderType::anthropic : ProviderType::openai;
}

bool may_use(const config::Client* client, std::string_view route) {
  return client == nullptr || client->routes.empty() || std::ranges::count(client->routes, route) > 0;
}

Request::Request(Context given_context, Caller given_caller)
    : context(std::move(given_context)), caller(std::move(given_caller)) {}

std::optional<Rejection> Request::read_head(const net::Request& http) {
  head = &http;
  for (std::size_t i = 0; i < http.headers.size(); ++i) {
    const auto [name, value] = http.headers[i];
    if (name == "user-agent") {
      from_vercel_sdk = contains(value, "ai-sdk");
      from_codex = value.starts_with("codex");
    }
    if (auto error = overrides.read(name, value)) return Rejection{.message = std::move(error->message)};
  }
  return std::nullopt;
}

std::optional<Rejection> Request::route(std::string_view model, bool streams) {
  if (model.empty() || excerpt(model, longest_model_name) != model)
    return Rejection{.message = "\"model\" must name a model or a route.", .param = "model"};
  const std::string_view named = overrides.route();
  auto found = named.empty()
                   ? policy::find_chain(setup().settings, model, own_type(caller.endpoint), random_fraction)
                   : policy::find_named_chain(setup().settings, named, model, random_fraction);
  if (!may_use(caller.client, found ? found->route : "")) {
    return Rejection{.status = 403,
                     .code = "forbidden",
                     .message = fmt::format("This key may not use the {} \"{}\". Its routes: {}.",
                                            named.empty() ? "model" : "route",
                                            named.empty() ? std::string(model) : excerpt(named, 200),
                                            fmt::join(caller.client->routes, ", ")),
                     .param = "model"};
  }
  if (!found)
    return Rejection{
        .status = 404, .code = "model_not_found", .message = found.error().message, .param = "model"};
  chain = std::move(*found);
  // The vectors and counts of two models do not mix, so a fallback has to be asked for by name.
  if (!generates() && !chain.named_exactly) chain.targets.resize(1);
  policies.reserve(chain.targets.size());
  for (const policy::Target& target : chain.targets)
    overrides.apply(policies.emplace_back(*target.policy), streams);
  return std::nullopt;
}

std::optional<Rejection> Request::route_to_own_provider() {
  const config::Settings& settings = setup().settings;
  if (!may_use(caller.client, policy::direct_route)) {
    return Rejection{.status = 403,
                     .code = "forbidden",
                     .message = "This key is limited to routes, and this endpoint has none."};
  }
  const auto own = policy::own_provider(settings, own_type(caller.endpoint));
  if (!own) {
    return Rejection{.status = 404,
                     .code = "not_found",
                     .message = "No provider of this endpoint's dialect is configured to pass it on to."};
  }
  const bool lists_models = operation() == dialect::Operation::list_models;
  // The operator's provider key reaches every client's files and stored responses, and no limit counts them.
  const bool is_limited = !observe::Viewer(caller.client).sees_all();
  if (is_limited && !lists_models && !settings.providers[*own].passthrough_key) {
    return Rejection{.status = 403,
                     .code = "forbidden",
                     .message = "This key has limits or a budget, which cannot be applied to this endpoint."};
  }
  asks_own_provider = true;
  chain = policy::direct_chain(settings, *own, "*");
  policies.push_back(pass_through_policy(settings.defaults));
  return std::nullopt;
}

std::size_t Request::caller_hash() const {
  const std::hash<std::string_view> hash;
  std::size_t sum = hash(caller.provider_key);
  if (caller.client != nullptr) boost::hash_combine(sum, hash(caller.client->key));
  return sum;
}

}  // namespace backstop::gateway
