#include <fmt/format.h>

#include <cctype>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "simulator/api.hpp"

namespace backstop::simulator {
namespace {

// Google's errors span several lines, also in the middle of a stream.
net::Response google_error(int code, std::string_view status, std::string_view message,
                           std::string_view details = "") {
  return {
      code, std::string(json_type),
      fmt::format("{{\n  \"error\": {{\n    \"code\": {},\n    \"message\": {},\n    \"status\": \"{}\",\n"
                  "    \"details\": [{}]\n  }}\n}}\n",
                  code, json::quote(message), status, details)};
}

// A daily limit differs from a short one only in the quota's id.
net::Response google_quota_error(std::string_view span, Duration wait) {
  return google_error(
      429, "RESOURCE_EXHAUSTED", "You exceeded your current quota.",
      fmt::format(R"({{"@type":"type.googleapis.com/google.rpc.QuotaFailure",)"
                  R"("violations":[{{"quotaId":"GenerateRequests{}PerProjectPerModel"}}]}},)"
                  R"({{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"{}s"}})",
                  span, to_milliseconds(wait) / 1000));
}

std::string_view gemini_finish(const Answer& answer) {
  if (!answer.finish_word.empty()) return answer.finish_word;
  if (answer.finish == Finish::length) return "MAX_TOKENS";
  if (answer.finish == Finish::filtered) return "SAFETY";
  return answer.finish == Finish::malformed_call ? "MALFORMED_FUNCTION_CALL" : "STOP";
}

// Calls come whole, so one that does not parse does not come.
std::vector<std::string> gemini_parts(const Answer& answer, std::size_t chunk) {
  std::vector<std::string> parts;
  if (answer.finish == Finish::refused) return parts;
  for (const auto piece : pieces_of(answer.reasoning, chunk)) {
    parts.push_back(fmt::format(R"({{"text":{},"thought":true}})", json::quote(piece)));
  }
  for (const auto piece : pieces_of(answer.text, chunk)) {
    parts.push_back(fmt::format(R"({{"text":{}}})", json::quote(piece)));
  }
  for (const ToolCall& call : answer.calls) {
    json::Document arguments;
    if (!arguments.parse(call.arguments)) continue;
    json::Writer out(parts.emplace_back());
    out.begin_object().key("functionCall").begin_object().key("name").string(call.name);
    out.key("args").compact(arguments.root()).end_object();
    out.string_if("thoughtSignature", &call == answer.calls.data() ? "c2ltdWxhdGVk" : "").end_object();
  }
  return parts;
}

std::string gemini_reply(const Ask& ask, const Answer& answer, std::string_view parts, bool last) {
  std::string text;
  json::Writer out(text);
  out.begin_object();
  if (answer.finish == Finish::refused) {
    out.key("promptFeedback").raw(R"({"blockReason":"PROHIBITED_CONTENT"})");
  } else {
    out.key("candidates").begin_array().begin_object().key("content").begin_object();
    if (!parts.empty()) out.key("parts").begin_array().raw(parts).end_array();
    out.key("role").string("model").end_object().string_if("finishReason", last ? gemini_finish(answer) : "");
    out.key("index").integer(0).end_object().end_array();
  }
  const std::int64_t output = last ? answer.output_tokens : 0;
  const std::int64_t thinking = last ? answer.thinking_tokens : 0;
  out.key("usageMetadata").begin_object().key("promptTokenCount").integer(answer.input_tokens);
  if (output > 0) out.key("candidatesTokenCount").integer(output);
  if (thinking > 0) out.key("thoughtsTokenCount").integer(thinking);
  out.key("totalTokenCount").integer(answer.input_tokens + output + thinking).end_object();
  out.key("modelVersion").string(ask.model).key("responseId").string("simulated").end_object();
  return text;
}

json::Value either_field(json::Value object, std::string_view first, std::string_view second) {
  const json::Value value = gemini_field(object, first);
  return value ? value : gemini_field(object, second);
}

class GeminiApi final : public Api {
 public:
  Ask read(const net::Request& request, json::Value body) const override {
    const std::string_view last_segment = request.path().substr(request.path().rfind('/') + 1);
    Ask ask{.model = percent_decode(last_segment.substr(0, last_segment.rfind(':')))};
    ask.prompt = fmt::format("{}{}", gemini_field(body, "systemInstruction").raw(), body["contents"].raw());
    ask.stream = last_segment.ends_with(":streamGenerateContent");
    const json::Value config = gemini_field(body, "generationConfig");
    ask.limit = gemini_field(config, "maxOutputTokens").integer();
    ask.wants_json = gemini_field(config, "responseMimeType").str() == "application/json";
    ask.schema = either_field(config, "responseJsonSchema", "responseSchema");

    const json::Value calling = gemini_field(gemini_field(body, "toolConfig"), "functionCallingConfig");
    if (calling["mode"].str() == "ANY")
      ask.forced_tool = gemini_field(calling, "allowedFunctionNames").at(0).str();
    for (const json::Value tool : body["tools"]) {
      for (const json::Value function : gemini_field(tool, "functionDeclarations")) {
        if (function["name"].str() != ask.forced_tool) continue;
        ask.schema = either_field(function, "parametersJsonSchema", "parameters");
      }
    }
    return ask;
  }

  std::optional<Objection> object_to(const Ask& ask, json::Value body) const override {
    return gemini_objection(ask, body);
  }

  std::string whole(const Ask& ask, const Answer& answer) const override {
    const std::vector<std::string> parts = gemini_parts(answer, SIZE_MAX);
    return gemini_reply(ask, answer, fmt::to_string(fmt::join(parts, ",")), true);
  }

  // The last part travels with the finish reason.
  Events events(const Ask& ask, const Answer& answer, std::size_t chunk) const override {
    std::vector<std::string> parts = gemini_parts(answer, chunk);
    if (parts.empty()) parts.emplace_back();
    Events events;
    for (const std::string& part : parts) {
      const bool last = &part == &parts.back();
      (last ? events.ending : events.content.emplace_back()) =
          "data: " + gemini_reply(ask, answer, part, last) + "\r\n\r\n";
    }
    return events;
  }

  net::Response rejection(const Objection& objection) const override {
    return google_error(400, "INVALID_ARGUMENT", objection.message);
  }

  net::Response error(const ScriptedCall& step) const override {
    switch (step.fault) {
      case Fault::rate_limited:
        return google_quota_error("PerMinute", step.retry_after);
      case Fault::quota:
        return google_quota_error("PerDay", step.retry_after);
      case Fault::auth:
        return google_error(
            400, "INVALID_ARGUMENT", "API key not valid.",
            R"({"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"API_KEY_INVALID"})");
      case Fault::not_found:
        return google_error(404, "NOT_FOUND", "The model is not found for this API version.");
      case Fault::schema_rejected:
        return rejection(
            {"The specified schema produces a constraint that has too many states for serving."});
      case Fault::context_length:
        return rejection({"The input token count (1200000) exceeds the maximum number of tokens allowed."});
      case Fault::bad_request:
        return rejection({"Unable to submit the request, because topP is out of range."});
      default:
        return google_error(503, "UNAVAILABLE", "The model is overloaded.");
    }
  }

  std::string stream_error() const override { return error({}).body; }
};

}  // namespace

std::string camel_case(std::string_view name) {
  std::string camel;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool joins = name[i] == '_' && i + 1 < name.size();
    camel += joins ? static_cast<char>(std::toupper(static_cast<unsigned char>(name[++i]))) : name[i];
  }
  return camel;
}

json::Value gemini_field(json::Value object, std::string_view camel_name) {
  for (const json::Value member : object) {
    if (camel_case(member.key()) == camel_name) return member;
  }
  return {};
}

const Api& gemini_api() {
  static const GeminiApi api;
  return api;
}

}  // namespace backstop::simulator
