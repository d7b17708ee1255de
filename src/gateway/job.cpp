#include "gateway/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backstop/core/random.hpp"
#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

constexpr std::size_t longest_model_name = 2048;  // a Bedrock ARN can be that long

std::string_view dialect_name(dialect::Id id) {
  static constexpr std::array<std::string_view, 5> names{"openai-chat", "openai-responses", "gemini",
                                                         "anthropic", "bedrock"};
  return names.at(static_cast<std::size_t>(id));
}

std::string_view operation_name(dialect::Operation operation) {
  static constexpr std::array<std::string_view, 5> names{"generate", "count_tokens", "embed", "list_models",
                                                         "pass_through"};
  return names.at(static_cast<std::size_t>(operation));
}

// From a W3C traceparent: version, trace id, parent id, flags.
std::string_view trace_id_in(std::string_view traceparent) {
  const std::string_view id = traceparent.size() >= 55 ? traceparent.substr(3, 32) : "";
  return id.find_first_not_of("0123456789abcdef") == std::string_view::npos ? id : "";
}

}  // namespace

config::ProviderType own_type(const dialect::Endpoint& endpoint) {
  using config::ProviderType;
  if (endpoint.dialect == dialect::Id::gemini)
    return endpoint.vertex ? ProviderType::vertex : ProviderType::gemini;
  return endpoint.dialect == dialect::Id::anthropic ? ProviderType::anthropic : ProviderType::openai;
}

bool may_use(const config::Client* client, std::string_view route) {
  return client == nullptr || client->routes.empty() || std::ranges::count(client->routes, route) > 0;
}

Job::Job(Context given_context, Caller given_caller)
    : context(std::move(given_context)), caller(std::move(given_caller)) {
  record.id = random_hex(15);
  record.dialect = dialect_name(caller.endpoint.dialect);
  record.operation = operation_name(caller.endpoint.operation);
  if (caller.client != nullptr) record.client = caller.client->name;
  caller.reply_headers.reserve(256);
  net::append_header(caller.reply_headers, "x-backstop-request-id", record.id);
}

std::optional<Rejection> Job::read_head(const net::Request& http) {
  head = &http;
  for (std::size_t i = 0; i < http.headers.size(); ++i) {
    const auto [name, value] = http.headers[i];
    if (name == "user-agent") from_vercel_sdk = contains(value, "ai-sdk");
    if (name == "traceparent") record.trace_id = trace_id_in(value);
    if (auto error = overrides_.read(name, value)) return Rejection{.message = std::move(error->message)};
  }
  return std::nullopt;
}

std::optional<Rejection> Job::read_body(std::string body) {
  if (auto rejection = parse(std::move(body))) return rejection;
  if (auto rejection = route()) return rejection;
  policies.reserve(chain.stops.size());
  for (const policy::Stop& stop : chain.stops)
    overrides_.apply(policies.emplace_back(*stop.policy), request.stream);
  return compile_schemas();
}

std::optional<Rejection> Job::parse(std::string body) {
  const config::Limits& limits = setup().settings.limits;
  // So that the tree of a request is no larger than the largest body.
  const std::size_t most_values = std::max(limits.body, config::Limits().body) / sizeof(json::Node);
  const auto root = document.adopt(std::move(body), limits.nesting, most_values);
  if (!root)
    return Rejection{.message =
                         fmt::format("The request body cannot be read as JSON: {}.", root.error().message)};
  if (!root->is_object()) return Rejection{.message = "The request body must be a JSON object."};

  const dialect::Endpoint& endpoint = caller.endpoint;
  if (generates()) {
    auto view = dialect().view_request(*root);
    if (!view) return Rejection{.message = view.error().message};
    request = std::move(*view);
  } else {
    request = {.body = *root, .model = (*root)["model"].str()};
  }
  if (!endpoint.model.empty()) request.model = endpoint.model;
  request.stream = request.stream || endpoint.stream;
  request.stream_as_array = endpoint.stream_as_array;
  request.refers_to_items = request.refers_to_items || from_vercel_sdk;
  record.stream = request.stream;
  return std::nullopt;
}

std::optional<Rejection> Job::route() {
  record.model = excerpt(request.model, longest_model_name);
  if (request.model.empty() || record.model != request.model) {
    return Rejection{.message = "\"model\" must name a model or a route.", .param = "model"};
  }
  auto found =
      policy::find_chain(setup().settings, request.model, own_type(caller.endpoint), random_fraction);
  if (!may_use(caller.client, found ? found->route : "")) {
    return Rejection{403, "forbidden",
                     fmt::format("This key may not use the model \"{}\". Its routes: {}.", record.model,
                                 fmt::join(caller.client->routes, ", ")),
                     "model"};
  }
  if (!found) return Rejection{404, "model_not_found", found.error().message, "model"};
  chain = std::move(*found);
  record.route = chain.route;
  // The vectors and counts of two models do not mix, so a fallback has to be asked for by name.
  if (!generates() && !chain.named_exactly) chain.stops.resize(1);
  return std::nullopt;
}

std::optional<Rejection> Job::compile_schemas() {
  const auto compile = [&](const dialect::SchemaView& view, schema::Use use) {
    const auto syntax = view.gemini_typed ? schema::Syntax::gemini_typed : schema::Syntax::json_schema;
    return view.schema ? context.schemas->get(view.schema.raw(), syntax, use) : nullptr;
  };
  response_schema = compile(request.response, schema::Use::response);
  tool_schemas.reserve(request.tools.size());
  for (const dialect::ToolView& tool : request.tools)
    tool_schemas.push_back(compile(tool.parameters, schema::Use::tool));
  if (std::ranges::none_of(policies, &config::Policy::validate)) return std::nullopt;

  if (response_schema && !response_schema->unchecked().empty()) {
    const auto& [keyword, reason] = response_schema->unchecked().front();
    return Rejection{
        400, "schema_unenforceable",
        fmt::format("The keyword \"{}\" of the response schema cannot be enforced: {}. To go without "
                    "validation, set validate: false or send x-backstop-validate: false.",
                    keyword, std::string_view(reason).substr(0, reason.find_last_not_of('.') + 1))};
  }
  std::set<std::string> unchecked;
  for (const auto& tool : tool_schemas) {
    if (!tool) continue;
    for (const auto& part : tool->unchecked())
      unchecked.insert(percent_encode(first_characters(part.keyword, 40), "$"));
  }
  if (!unchecked.empty()) {
    net::append_header(caller.reply_headers, "x-backstop-unchecked",
                       fmt::to_string(fmt::join(unchecked, ",")));
  }
  return std::nullopt;
}

net::Response Job::error_response(const dialect::ErrorReply& error) const {
  // Only overload passes with time.
  const char* retry = error.status == 503 ? "retry-after: 1\r\n" : "x-should-retry: false\r\n";
  return {error.status,
          caller.reply_headers + "content-type: application/json\r\nx-backstop-outcome: failed\r\n" + retry,
          dialect().write_error(error)};
}

void Job::log(int status) {
  record.status = status;
  record.duration = Clock::now() - start;
  context.observer->record(std::move(record));
}

net::Response Job::reject(const Rejection& rejection) {
  record.rejected = rejection.code;
  log(rejection.status);
  net::append_header(caller.reply_headers, "x-backstop-attempts", "0");
  return error_response({rejection.status, std::string(rejection.code), rejection.message, rejection.param});
}

void Job::reject(net::Exchange& exchange, const Rejection& rejection) {
  const net::Response response = reject(rejection);
  exchange.respond(response.status, response.headers, response.body);
}

const Result<dialect::Conversation>& Job::conversation() {
  std::call_once(conversation_read_, [this] { conversation_ = dialect().read_conversation(request); });
  return *conversation_;
}

}  // namespace backstop::gateway
