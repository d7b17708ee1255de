// What the Gemini API is known to refuse. Its messages are closed: a field that it does not know is an error.
#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"
#include "simulator/api.hpp"

namespace backstop::simulator {
namespace {

constexpr std::string_view request_fields =
    " model contents systemInstruction generationConfig tools toolConfig safetySettings cachedContent labels"
    " serviceTier store continuationToken ";
constexpr std::string_view config_fields =
    " temperature topP topK candidateCount maxOutputTokens stopSequences seed presencePenalty "
    "frequencyPenalty"
    " responseMimeType responseSchema responseJsonSchema responseFormat responseModalities responseLogprobs"
    " logprobs thinkingConfig mediaResolution speechConfig imageConfig enableEnhancedCivicAnswers ";
constexpr std::string_view part_fields =
    " text inlineData fileData functionCall functionResponse executableCode codeExecutionResult thought"
    " thoughtSignature videoMetadata mediaResolution partMetadata toolCall toolResponse ";
constexpr std::string_view function_fields =
    " name description parameters parametersJsonSchema response responseJsonSchema behavior ";
constexpr std::string_view typed_schema_fields =
    " type format title description nullable enum items minItems maxItems properties required minProperties"
    " maxProperties minimum maximum minLength maxLength pattern example anyOf propertyOrdering default ";

// Keeps the first fault that it is told of.
class GeminiReview {
 public:
  const std::string& fault() const { return fault_; }

  void request(const Ask& ask, json::Value body) {
    fields(body, request_fields, "request");
    const json::Value config = gemini_field(body, "generationConfig");
    fields(config, config_fields, "generation_config");
    schemas(gemini_field(config, "responseSchema"), gemini_field(config, "responseJsonSchema"),
            "generation_config.response_schema");
    refuse_if(ask.schema && ask.forced_tool.empty() && !gemini_field(config, "responseMimeType"),
              "A response schema needs a response mime type.");
    for (const json::Value tool : body["tools"]) {
      for (const json::Value function : gemini_field(tool, "functionDeclarations")) {
        constexpr std::string_view place = "tools.function_declarations.parameters";
        fields(function, function_fields, "tools.function_declarations");
        schemas(function["parameters"], gemini_field(function, "parametersJsonSchema"), place);
        refuse_if(ask.wants_json && ask.model.starts_with("gemini-2"),
                  "Function calling with a response mime type: 'application/json' is unsupported");
      }
    }
    turns(body["contents"], ask.model.starts_with("gemini-3"));
  }

 private:
  void refuse_if(bool wrong, std::string_view message, std::string_view place = {}) {
    if (wrong && fault_.empty()) fault_ = place.empty() ? message : fmt::format("{}: {}", place, message);
  }

  void fields(json::Value object, std::string_view known, std::string_view place) {
    for (const json::Value member : object) {
      if (contains(known, " " + camel_case(member.key()) + " ")) continue;
      refuse_if(true,
                fmt::format("Invalid JSON payload received. Unknown name \"{}\" at '{}': Cannot find field.",
                            member.key(), place));
    }
  }

  void schemas(json::Value typed, json::Value plain, std::string_view place) {
    refuse_if(typed && plain, "must not be set together with the JSON schema", place);
    if (typed) typed_schema(typed, place);
    if (plain) json_schema(plain, place);
  }

  void typed_schema(json::Value schema, std::string_view place) {
    fields(schema, typed_schema_fields, place);
    const std::string type = to_lower(schema["type"].str());
    const json::Value branches = gemini_field(schema, "anyOf");
    const std::string_view format = schema["format"].str();
    refuse_if(schema["type"].is_array(), "Proto field is not repeating, cannot start list.", place);
    refuse_if(type.empty() && !branches, "schema didn't specify the schema type field.", place);
    refuse_if(type == "object" && schema["properties"].size() == 0, "should be non-empty for OBJECT type",
              place);
    refuse_if(type == "array" && !schema["items"], "items: missing field.", place);
    refuse_if(type == "string" && !format.empty() && format != "enum" && format != "date-time",
              "only 'enum' and 'date-time' are supported for STRING type", place);
    for (const json::Value choice : schema["enum"])
      refuse_if(!choice.is_string(), "enum takes strings", place);
    for (const json::Value name : schema["required"]) {
      refuse_if(!schema["properties"][name.str()], "required: property is not defined", place);
    }
    if (schema["items"]) typed_schema(schema["items"], place);
    for (const json::Value group : {schema["properties"], branches}) {
      for (const json::Value child : group) typed_schema(child, place);
    }
  }

  // Keywords that this form does not know are ignored.
  void json_schema(json::Value schema, std::string_view place) {
    for (const json::Value member : schema) {
      const std::string_view key = member.key();
      refuse_if(schema["$ref"] && !key.starts_with('$'), "a schema with $ref can have no other keywords",
                place);
      if (key == "items" || key == "additionalProperties") json_schema(member, place);
      if (key == "properties" || key == "$defs" || key == "anyOf" || key == "oneOf" || key == "prefixItems") {
        for (const json::Value child : member) json_schema(child, place);
      }
    }
  }

  void turns(json::Value contents, bool needs_signatures) {
    refuse_if(contents.size() == 0, "contents is not specified");
    std::size_t unanswered = 0;
    bool unsigned_call = false;  // since the user last spoke
    for (const json::Value turn : contents) {
      fields(turn, " role parts ", "contents");
      const std::string_view role = turn["role"].str();
      refuse_if(!role.empty() && role != "user" && role != "model", "Please use a valid role: user, model.");
      refuse_if(turn["parts"].size() == 0, "contents.parts must not be empty.");
      std::size_t calls = 0;
      std::size_t results = 0;
      for (const json::Value part : turn["parts"]) {
        fields(part, part_fields, "contents.parts");
        if (gemini_field(part, "functionResponse")) ++results;
        if (gemini_field(part, "functionCall") && ++calls == 1)
          unsigned_call |= !gemini_field(part, "thoughtSignature");
      }
      refuse_if(results != unanswered,
                "There must be as many function response parts as function call parts.");
      if (role != "model" && results == 0) unsigned_call = false;
      unanswered = calls;
    }
    refuse_if(needs_signatures && unsigned_call, "Function call is missing a thought_signature.");
  }

  std::string fault_;
};

}  // namespace

std::optional<Objection> gemini_objection(const Ask& ask, json::Value body) {
  GeminiReview review;
  review.request(ask, body);
  if (review.fault().empty()) return std::nullopt;
  return Objection{review.fault()};
}

}  // namespace backstop::simulator
