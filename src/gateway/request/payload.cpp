#include "gateway/request/payload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backstop/core/hash.hpp"
#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

schema::Syntax syntax_of(const dialect::SchemaView& view) {
  return view.gemini_typed ? schema::Syntax::gemini_typed : schema::Syntax::json_schema;
}

state::SchemaCache::Schemas compile_tools(state::SchemaCache& cache,
                                          std::span<const dialect::ToolView> tools) {
  // One request may have tools in both syntaxes, and the cache takes one at a time.
  state::SchemaCache::Schemas compiled;
  compiled.all.resize(tools.size());
  for (const schema::Syntax syntax : {schema::Syntax::json_schema, schema::Syntax::gemini_typed}) {
    std::vector<std::string_view> texts(tools.size());
    for (std::size_t i = 0; i < tools.size(); ++i) {
      const dialect::SchemaView& view = tools[i].parameters;
      if (view.schema && syntax_of(view) == syntax) texts[i] = view.schema.raw();
    }
    if (std::ranges::all_of(texts, &std::string_view::empty)) continue;
    auto some = cache.get_all(texts, syntax, schema::Use::tool);
    for (std::size_t i = 0; i < tools.size(); ++i) {
      if (some.all[i]) compiled.all[i] = std::move(some.all[i]);
    }
    compiled.uncached.insert(compiled.uncached.end(), some.uncached.begin(), some.uncached.end());
  }
  return compiled;
}

std::size_t memory_of(const std::vector<dialect::Block>& blocks) {
  std::size_t bytes = blocks.capacity() * sizeof(dialect::Block);
  for (const dialect::Block& block : blocks) bytes += memory_of(block.content);
  return bytes;
}

// Its text stays in the request, but many short turns take far more room than their JSON.
std::size_t memory_of(const dialect::Conversation& conversation) {
  std::size_t bytes = memory_of(conversation.system) + conversation.turns.capacity() * sizeof(dialect::Turn);
  for (const dialect::Turn& turn : conversation.turns) bytes += memory_of(turn.blocks);
  return bytes;
}

}  // namespace

std::optional<Rejection> Payload::parse(std::string body) {
  const config::Limits& limits = request_.setup().settings.limits;
  // So that the tree of a request is about as large as the largest body at most.
  constexpr std::size_t bytes_for_a_value = 64;
  const std::size_t most_values = std::max(limits.body, config::Limits().body) / bytes_for_a_value;
  const auto root = document_.adopt(std::move(body), limits.nesting, most_values);
  if (!root)
    return Rejection{.message =
                         fmt::format("The request body cannot be read as JSON: {}.", root.error().message)};
  if (!root->is_object()) return Rejection{.message = "The request body must be a JSON object."};

  const dialect::Endpoint& endpoint = request_.caller.endpoint;
  if (request_.generates()) {
    auto read = request_.dialect().view_request(*root);
    if (!read) return Rejection{.message = read.error().message};
    view = std::move(*read);
  } else {
    view = {.body = *root, .model = (*root)["model"].str()};
  }
  if (!endpoint.model.empty()) view.model = endpoint.model;
  view.stream = view.stream || endpoint.stream;
  view.stream_as_array = endpoint.stream_as_array;
  view.refers_to_items = view.refers_to_items || request_.from_vercel_sdk;

  const config::Client* client = request_.caller.client;
  if (client == nullptr || client->routes.empty()) return std::nullopt;
  const std::string_view field = dialect::second_model_field(*root);
  if (field.empty()) return std::nullopt;
  return Rejection{.status = 403,
                   .code = "forbidden",
                   .message = fmt::format("This key is limited to routes, so it may not choose a model with "
                                          "the field \"{}\".",
                                          excerpt(field, 60)),
                   .param = excerpt(field, 60)};
}

std::optional<Rejection> Payload::compile_schemas() {
  state::SchemaCache& cache = *request_.context.schemas;
  if (!view.tools.empty()) tools_ = compile_tools(cache, view.tools);
  if (!view.response.schema) return std::nullopt;
  const std::array text{view.response.schema.raw()};
  response_ = cache.get_all(text, syntax_of(view.response), schema::Use::response);

  const auto unchecked = response_schema()->unchecked();
  if (unchecked.empty() || std::ranges::none_of(request_.policies, &config::Policy::validate))
    return std::nullopt;
  const auto& [keyword, reason] = unchecked.front();
  return Rejection{.code = "schema_unenforceable",
                   .message = fmt::format(
                       "The keyword \"{}\" of the response schema cannot be enforced: {}. To go without "
                       "validation, set validate: false or send x-backstop-validate: false.",
                       keyword, std::string_view(reason).substr(0, reason.find_last_not_of('.') + 1))};
}

std::size_t Payload::memory_beyond_text() const {
  const std::size_t tree = document_.memory() - std::min(document_.memory(), text().size());
  // The forms in which providers get a schema are about as large again.
  return tree + 2 * (response_.uncached_bytes() + tools_.uncached_bytes());
}

std::string Payload::unchecked_keywords() const {
  std::set<std::string> keywords;
  for (const auto& tool : tools_.all) {
    if (!tool) continue;
    for (const auto& part : tool->unchecked())
      keywords.insert(percent_encode(first_characters(part.keyword, 40), "$"));
  }
  if (keywords.empty() || std::ranges::none_of(request_.policies, &config::Policy::validate)) return {};
  return fmt::to_string(fmt::join(keywords, ","));
}

const Result<dialect::Conversation>& Payload::conversation() {
  std::call_once(conversation_read_, [this] {
    conversation_ =
        std::make_unique<Result<dialect::Conversation>>(request_.dialect().read_conversation(view));
    if (const auto& read = *conversation_) conversation_bytes_ = memory_of(*read);
  });
  return *conversation_;
}

std::optional<Error> Payload::charge_conversation() {
  if (conversation_bytes_ == conversation_lease_.size()) return std::nullopt;
  conversation_lease_ = request_.lease.sibling();
  return conversation_lease_.resize(conversation_bytes_);
}

std::size_t Payload::hash() {
  if (!hash_) hash_ = hash_of(text());
  return *hash_;
}

}  // namespace backstop::gateway
