#include "backstop/dialect/endpoint.hpp"

#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/dialect.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

// Walks a path from the left, a segment at a time.
class Path {
 public:
  explicit Path(std::string_view path) : rest_(path) {}

  std::string_view rest() const { return rest_; }
  std::string_view peek() const { return rest_.empty() ? rest_ : rest_.substr(1, rest_.find('/', 1) - 1); }
  std::string_view take() {
    const std::string_view segment = peek();
    rest_.remove_prefix(std::min(segment.size() + 1, rest_.size()));
    return segment;
  }
  bool take(std::string_view segment) { return peek() == segment && !take().empty(); }
  // A collection and the name of one of its members, as in /projects/mine.
  bool take_named(std::string_view collection) { return take(collection) && !take().empty(); }

 private:
  std::string_view rest_;
};

bool is_version(std::string_view segment) {
  return segment == "v1" || segment.starts_with("v1beta") || segment.starts_with("v1alpha");
}

bool has_parameter(std::string_view query, std::string_view parameter) {
  return contains(concat({"&", query, "&"}), concat({"&", parameter, "&"}));
}

// The endpoint that some dialect has at `path`.
std::optional<Endpoint> endpoint_at(std::string_view path) {
  for (const Traits& dialect : all_dialects()) {
    for (const auto& [own, operation] : {std::pair(dialect.generate_path, Operation::generate),
                                         std::pair(dialect.count_path, Operation::count_tokens),
                                         std::pair(dialect.embed_path, Operation::embed)}) {
      if (!own.empty() && path == own) return Endpoint{.dialect = dialect.id, .operation = operation};
    }
  }
  return std::nullopt;
}

// What follows /publishers/anthropic/models, as Anthropic's SDK for Vertex writes it.
std::optional<Endpoint> claude_on_vertex(std::string_view tail, Endpoint endpoint) {
  const std::string name = percent_decode(tail.substr(tail.empty() ? 0 : 1));
  const std::size_t colon = name.rfind(':');
  const std::string verb = colon == std::string::npos ? "" : name.substr(colon + 1);
  if (colon == 0 || !is_one_of(verb, {"rawPredict", "streamRawPredict"})) return std::nullopt;
  endpoint.dialect = Id::anthropic;
  endpoint.rest.clear();
  if (name == "count-tokens:rawPredict") {
    endpoint.operation = Operation::count_tokens;
  } else {
    endpoint.model = name.substr(0, colon);
    endpoint.stream = verb == "streamRawPredict";
  }
  return endpoint;
}

constexpr Named<Operation> google_verbs[] = {
    {"generateContent", Operation::generate}, {"streamGenerateContent", Operation::generate},
    {"countTokens", Operation::count_tokens}, {"embedContent", Operation::embed},
    {"batchEmbedContents", Operation::embed}, {"predict", Operation::embed},
};

// What follows /models: nothing, a model, or a model and one of Google's verbs.
bool read_models(std::string_view method, std::string_view tail, std::string_view query, Endpoint& endpoint) {
  std::string name = percent_decode(tail.substr(tail.empty() ? 0 : 1));
  if (method == "GET") {
    if (contains(name, "/operations")) return false;
    endpoint.operation = Operation::list_models;
    endpoint.model = std::move(name);
    return true;
  }
  const std::size_t colon = name.rfind(':');
  if (method != "POST" || colon == std::string::npos || colon == 0) return false;
  endpoint.dialect = Id::gemini;
  const std::string verb = name.substr(colon + 1);
  const Operation operation = look_up(google_verbs, verb, Operation::pass_through);
  // `predict` also makes pictures and videos.
  if (operation == Operation::pass_through ||
      (verb == "predict" && contains_any(name, {"imagen", "veo-", "lyria"}))) {
    return false;
  }
  endpoint.operation = operation;
  endpoint.model = name.substr(0, colon);
  endpoint.verb = verb;
  endpoint.stream = verb == "streamGenerateContent";
  endpoint.stream_as_array =
      endpoint.stream && !has_parameter(query, "alt=sse") && !has_parameter(query, "$alt=sse");
  return true;
}

Id owner_of_other(std::string_view first_segment, Sdk sdk, const Endpoint& endpoint) {
  if (sdk == Sdk::anthropic || first_segment == "messages") return Id::anthropic;
  if (sdk == Sdk::google || endpoint.vertex || (!endpoint.version.empty() && endpoint.version != "v1") ||
      is_one_of(first_segment, {"cachedContents", "tunedModels", "fileSearchStores", "interactions"})) {
    return Id::gemini;
  }
  return is_one_of(first_segment, {"responses", "conversations"}) ? Id::openai_responses : Id::openai_chat;
}

void write_model(json::Writer& out, const Endpoint& endpoint, std::string_view name) {
  out.begin_object();
  if (endpoint.dialect == Id::gemini) {
    out.key("name").string(concat({endpoint.vertex ? "publishers/google/" : "", "models/", name}));
    out.key("displayName")
        .string(name)
        .key("supportedGenerationMethods")
        .raw(R"(["generateContent","countTokens"])");
  } else if (endpoint.dialect == Id::anthropic) {
    out.key("type").string("model").key("id").string(name).key("display_name").string(name);
    out.key("created_at").string("1970-01-01T00:00:00Z");
  } else {
    out.key("id")
        .string(name)
        .key("object")
        .string("model")
        .key("created")
        .integer(0)
        .key("owned_by")
        .string("backstop");
  }
  out.end_object();
}

}  // namespace

std::optional<Endpoint> endpoint_for(std::string_view method, std::string_view target, Sdk sdk) {
  const std::size_t mark = target.find('?');
  const std::string_view query = mark == std::string_view::npos ? "" : target.substr(mark + 1);
  std::string_view whole = target.substr(0, mark);
  if (!whole.starts_with('/')) return std::nullopt;
  while (whole.starts_with("//")) whole.remove_prefix(1);  // a base URL that ended in a slash
  if (whole.ends_with('/')) whole.remove_suffix(1);

  // An SDK adds its own prefix to a base URL that may end in /v1 already.
  Endpoint endpoint;
  Path path(whole);
  bool prefixed = false;
  // Google keeps the contents of files under prefixes of their own.
  if (path.take("upload") || path.take("download")) sdk = Sdk::google;
  for (; is_version(path.peek()) || is_one_of(path.peek(), {"openai", "anthropic"}); prefixed = true) {
    const std::string_view segment = path.take();
    endpoint.version = is_version(segment) ? segment : "";
  }
  endpoint.rest = path.rest();
  const std::string_view first_segment = path.peek();
  if (path.take("deployments")) endpoint.model = percent_decode(path.take());
  if (auto known = endpoint_at(path.rest()); known && method == "POST") {
    known->model = std::move(endpoint.model);
    return known;
  }

  if (path.take_named("projects") && path.take_named("locations")) endpoint.vertex = true;
  const bool has_publisher = path.take("publishers");
  const bool is_google_model = !has_publisher || path.take("google");
  endpoint.vertex |= has_publisher;
  if (!is_google_model && method == "POST" && path.take("anthropic") && path.take("models")) {
    if (auto claude = claude_on_vertex(path.rest(), endpoint)) return claude;
  }
  endpoint.dialect = owner_of_other(first_segment, sdk, endpoint);
  if (is_google_model && path.take("models") && read_models(method, path.rest(), query, endpoint)) {
    endpoint.rest.clear();
    return endpoint;
  }
  // With another method, only chat has something at such a path: its stored completions.
  const bool is_generation = endpoint_at(endpoint.rest) && endpoint.rest != "/chat/completions";
  if (!prefixed || endpoint.rest.empty() || is_generation) return std::nullopt;
  endpoint.operation = Operation::pass_through;
  return endpoint;
}

std::string write_models(const Endpoint& endpoint, std::span<const std::string> models) {
  std::string body;
  json::Writer out(body);
  if (!endpoint.model.empty()) {
    write_model(out, endpoint, endpoint.model);
    return body;
  }
  out.begin_object();
  if (endpoint.dialect == Id::gemini) {
    out.key(endpoint.vertex ? "publisherModels" : "models");
  } else if (endpoint.dialect == Id::anthropic) {
    out.key("has_more").boolean(false);
    out.key("first_id").raw(models.empty() ? "null" : json::quote(models.front()));
    out.key("last_id").raw(models.empty() ? "null" : json::quote(models.back()));
    out.key("data");
  } else {
    out.key("object").string("list").key("data");
  }
  out.begin_array();
  for (const std::string& model : models) write_model(out, endpoint, model);
  out.end_array().end_object();
  return body;
}

}  // namespace backstop::dialect
