#include "dialect/embeddings.hpp"

#include <bit>

#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/dialect.hpp"
#include "dialect/common/decoding.hpp"
#include "dialect/common/words.hpp"
#include "dialect/gemini/fields.hpp"

namespace backstop::dialect {
namespace {

using gemini::field;

// Google has three: embedContent, batchEmbedContents (not on Vertex) and predict (only on Vertex).
enum class Form { openai, single, batch, predict };
constexpr Named<Form> form_verbs[] = {
    {"embedContent", Form::single}, {"batchEmbedContents", Form::batch}, {"predict", Form::predict}};

Form callers_form(const Endpoint& endpoint) { return look_up(form_verbs, endpoint.verb, Form::openai); }

Form targets_form(const Endpoint& endpoint, const AuxiliaryTarget& target) {
  if (target.dialect != Id::gemini) return Form::openai;
  if (target.quirks.only_embed_content) return Form::single;
  if (endpoint.dialect == Id::gemini && endpoint.vertex == target.vertex) return callers_form(endpoint);
  return target.vertex ? Form::predict : Form::batch;
}

struct EmbeddingInput {
  json::Value text;
  json::Value task;
  json::Value title;
  json::Value dimensions;
};

EmbeddingInput google_input(json::Value request) {
  const json::Value parts = request["content"]["parts"];
  const json::Value config =
      field(request, "embedContentConfig") ? field(request, "embedContentConfig") : request;
  return {parts.is_array() && parts.size() > 1 ? json::Value() : gemini::last_item(parts)["text"],
          field(config, "taskType"), config["title"], field(config, "outputDimensionality")};
}

Result<std::vector<EmbeddingInput>> read_inputs(Form form, json::Value request) {
  std::vector<EmbeddingInput> inputs;
  if (form == Form::single) inputs.push_back(google_input(request));
  if (form == Form::batch) {
    for (const json::Value each : gemini::items(request["requests"])) inputs.push_back(google_input(each));
  } else if (form == Form::predict) {
    const json::Value dimensions = field(request["parameters"], "outputDimensionality");
    for (const json::Value each : request["instances"]) {
      inputs.push_back({each["content"], field(each, "taskType"), each["title"], dimensions});
    }
  } else if (form == Form::openai) {
    if (request["input"].is_string())
      inputs.push_back({.text = request["input"], .dimensions = request["dimensions"]});
    for (const json::Value text : request["input"])
      inputs.push_back({.text = text, .dimensions = request["dimensions"]});
  }
  if (inputs.empty()) return Error{"the request has nothing to embed"};
  for (const EmbeddingInput& input : inputs) {
    if (!input.text.is_string()) return Error{"only plain text can be embedded by another kind of provider"};
  }
  return inputs;
}

std::string write_inputs(Form form, std::string_view model, const std::vector<EmbeddingInput>& inputs) {
  std::string body;
  json::Writer out(body);
  out.begin_object()
      .key(form == Form::openai  ? "input"
           : form == Form::batch ? "requests"
                                 : "instances")
      .begin_array();
  for (const EmbeddingInput& input : inputs) {
    if (form == Form::openai) {
      out.value(input.text);
    } else if (form == Form::predict) {
      out.begin_object().key("content").value(input.text).value_if("task_type", input.task);
      out.value_if("title", input.title).end_object();
    } else {
      out.begin_object()
          .key("model")
          .string(concat({"models/", model}))
          .key("content")
          .begin_object()
          .key("parts");
      out.begin_array().begin_object().key("text").value(input.text).end_object().end_array().end_object();
      out.value_if("taskType", input.task).value_if("title", input.title);
      out.value_if("outputDimensionality", input.dimensions).end_object();
    }
  }
  out.end_array();
  const json::Value dimensions = inputs.front().dimensions;
  if (form == Form::openai) out.key("model").string(model).value_if("dimensions", dimensions);
  if (form == Form::predict && dimensions) {
    out.key("parameters").begin_object().key("outputDimensionality").value(dimensions).end_object();
  }
  out.end_object();
  return body;
}

// As Vertex takes it.
std::string write_single_input(const EmbeddingInput& input) {
  std::string body;
  json::Writer out(body);
  out.begin_object().key("content").begin_object().key("parts").begin_array();
  out.begin_object().key("text").value(input.text).end_object().end_array().end_object();
  if (input.task || input.title || input.dimensions) {
    out.key("embedContentConfig")
        .begin_object()
        .value_if("taskType", input.task)
        .value_if("title", input.title);
    out.value_if("outputDimensionality", input.dimensions).end_object();
  }
  out.end_object();
  return body;
}

std::string with_model(Form form, json::Value request, std::string_view model) {
  json::Splice splice;
  const std::string name =
      json::quote(form == Form::openai ? std::string(model) : concat({"models/", model}));
  if (form == Form::openai || (form == Form::single && request["model"])) splice.set(request, "model", name);
  for (const json::Value each : gemini::items(form == Form::batch ? request["requests"] : json::Value())) {
    splice.set(each, "model", name);
  }
  return splice.apply(request);
}

struct Vectors {
  std::vector<json::Value> values;
  std::int64_t tokens = 0;
};

Vectors read_vectors(Form form, json::Value reply) {
  Vectors vectors{.tokens = count_of(reply["usage"]["prompt_tokens"]) +
                            count_of(reply["usageMetadata"]["promptTokenCount"])};
  if (form == Form::single) vectors.values.push_back(reply["embedding"]["values"]);
  for (const json::Value each : reply["embeddings"]) vectors.values.push_back(each["values"]);
  for (const json::Value each : reply["predictions"]) {
    vectors.values.push_back(each["embeddings"]["values"]);
    vectors.tokens += count_of(each["embeddings"]["statistics"]["token_count"]);
  }
  if (form != Form::openai) return vectors;
  vectors.values.resize(reply["data"].size());
  std::int64_t place = 0;
  for (const json::Value each : reply["data"]) {
    const auto index = static_cast<std::size_t>(each["index"].integer().value_or(place++));
    if (index < vectors.values.size()) vectors.values[index] = each["embedding"];
  }
  return vectors;
}

// Little-endian 32-bit floats, which OpenAI's SDKs ask for unless told otherwise.
std::string packed(json::Value numbers) {
  std::string bytes;
  for (const json::Value number : numbers) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(number.number().value_or(0)));
    for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(bits >> shift);
  }
  return base64_encode(bytes);
}

std::string write_vectors(Form form, const Vectors& vectors, std::string_view model, bool as_base64) {
  std::string body;
  json::Writer out(body);
  out.begin_object();
  if (form == Form::single) {
    out.key("embedding").begin_object().key("values").value(vectors.values.front()).end_object().end_object();
    return body;
  }
  out.key(form == Form::openai ? "data" : form == Form::batch ? "embeddings" : "predictions").begin_array();
  std::int64_t index = 0;
  for (const json::Value values : vectors.values) {
    out.begin_object();
    if (form == Form::openai) {
      out.key("object").string("embedding").key("index").integer(index++).key("embedding");
      if (as_base64) {
        out.string(packed(values));
      } else {
        out.value(values);
      }
    } else if (form == Form::batch) {
      out.key("values").value(values);
    } else {
      // Only the total is known, so the first input carries it.
      out.key("embeddings").begin_object().key("values").value(values).key("statistics").begin_object();
      out.key("token_count").integer(index++ == 0 ? vectors.tokens : 0).end_object().end_object();
    }
    out.end_object();
  }
  out.end_array();
  if (form == Form::openai) {
    out.key("object").string("list").key("model").string(model).key("usage").begin_object();
    out.key("prompt_tokens").integer(vectors.tokens).key("total_tokens").integer(vectors.tokens).end_object();
  }
  out.end_object();
  return body;
}

}  // namespace

Result<AuxiliaryCall> write_embedding_call(const Endpoint& endpoint, json::Value request,
                                           const AuxiliaryTarget& target) {
  if (target.dialect != Id::gemini && traits_of(target.dialect).embed_path.empty()) {
    return Error{"Backstop cannot ask this kind of provider for embeddings"};
  }
  const Form from = callers_form(endpoint);
  const Form to = targets_form(endpoint, target);
  const std::string verb(name_in(form_verbs, to, ""));
  if (from == to) return AuxiliaryCall{with_model(to, request, target.model), verb};
  const auto inputs = read_inputs(from, request);
  if (!inputs) return inputs.error();
  if (to != Form::single) return AuxiliaryCall{write_inputs(to, target.model, *inputs), verb};
  if (inputs->size() > 1) return Error{"on Vertex this model embeds one input in each request"};
  return AuxiliaryCall{write_single_input(inputs->front()), verb};
}

Result<std::string> write_embedding_reply(const Endpoint& endpoint, json::Value request,
                                          const AuxiliaryTarget& target, json::Value reply) {
  const Form from = callers_form(endpoint);
  const Form to = targets_form(endpoint, target);
  // Vertex's predict also serves models whose replies have other shapes.
  if (from == Form::predict && to == from && reply["predictions"].size() > 0) return std::string(reply.raw());
  const Vectors vectors = read_vectors(to, reply);
  const auto is_vector = [&](json::Value values) {
    return values.size() > 0 || (from == to && !values.str().empty());
  };
  if (vectors.values.empty() || !std::ranges::all_of(vectors.values, is_vector)) {
    return Error{"the provider's reply holds no embeddings"};
  }
  if (const auto inputs = read_inputs(from, request); inputs && inputs->size() != vectors.values.size()) {
    return Error{"the provider's reply does not hold one embedding for each input"};
  }
  if (from == to) return std::string(reply.raw());
  return write_vectors(from, vectors, target.model, request["encoding_format"].str() == "base64");
}

}  // namespace backstop::dialect
