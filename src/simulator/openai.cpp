#include <fmt/format.h>

#include "backstop/core/json_writer.hpp"
#include "simulator/api.hpp"

namespace backstop::simulator {
namespace {

net::Response chat_error(int status, std::string_view type, const Objection& what) {
  const auto or_null = [](const std::string& text) { return text.empty() ? "null" : json::quote(text); };
  return {status, std::string(json_type),
          fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                      json::quote(what.message), type, or_null(what.param), or_null(what.code))};
}

std::string chat_reply(const Ask& ask, std::string_view object, std::string_view rest) {
  return fmt::format(R"({{"id":"chatcmpl-simulated","object":"{}","created":1800000000,"model":{},{}}})",
                     object, json::quote(ask.model), rest);
}

std::string chat_event(const Ask& ask, std::string_view rest) {
  return "data: " + chat_reply(ask, "chat.completion.chunk", rest) + "\n\n";
}

std::string chat_delta(const Ask& ask, std::string_view delta, std::string_view finish = "null") {
  return chat_event(
      ask, fmt::format(R"("choices":[{{"index":0,"delta":{{{}}},"finish_reason":{}}}])", delta, finish));
}

std::string chat_usage(const Answer& answer) {
  const std::int64_t output = answer.output_tokens + answer.thinking_tokens;
  return fmt::format(R"("usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("completion_tokens_details":{{"reasoning_tokens":{}}}}})",
                     answer.input_tokens, output, answer.input_tokens + output, answer.thinking_tokens);
}

// This dialect has no word for a malformed call: its arguments just do not parse.
std::vector<ToolCall> chat_calls(const Answer& answer) {
  if (answer.finish != Finish::malformed_call) return answer.calls;
  return {{"", R"({"unfinished": )"}};
}

std::string chat_finish(const Answer& answer) {
  if (!answer.finish_word.empty()) return json::quote(answer.finish_word);
  if (answer.finish == Finish::length) return R"("length")";
  if (answer.finish == Finish::filtered) return R"("content_filter")";
  return chat_calls(answer).empty() ? R"("stop")" : R"("tool_calls")";
}

std::string chat_call(std::size_t index, std::string_view name, std::string_view arguments) {
  return fmt::format(R"("id":"call_{}","type":"function","function":{{"name":{},"arguments":{}}})", index + 1,
                     json::quote(name), json::quote(arguments));
}

class OpenAiApi final : public Api {
 public:
  Ask read(const net::Request& /*request*/, json::Value body) const override {
    Ask ask{.model = std::string(body["model"].str()), .prompt = std::string(body["messages"].raw())};
    ask.stream = body["stream"].is_true();
    ask.stream_usage = body["stream_options"]["include_usage"].is_true();
    ask.limit = body[body["max_completion_tokens"] ? "max_completion_tokens" : "max_tokens"].integer();
    ask.wants_json = body["response_format"]["type"].str().starts_with("json");
    ask.schema = body["response_format"]["json_schema"]["schema"];
    ask.forced_tool = body["tool_choice"]["function"]["name"].str();
    for (const json::Value tool : body["tools"]) {
      if (tool["function"]["name"].str() == ask.forced_tool) ask.schema = tool["function"]["parameters"];
    }
    return ask;
  }

  std::optional<Objection> object_to(const Ask& ask, json::Value body) const override {
    return openai_objection(ask, body);
  }

  std::string whole(const Ask& ask, const Answer& answer) const override {
    const std::vector<ToolCall> calls = chat_calls(answer);
    const bool refused = answer.finish == Finish::refused;
    const bool silent = refused || (answer.text.empty() && !calls.empty());
    std::string message;
    json::Writer out(message);
    out.begin_object().key("role").string("assistant").key("content");
    out.raw(silent ? "null" : json::quote(answer.text));
    out.string_if("refusal", refused ? answer.text : "").string_if("reasoning_content", answer.reasoning);
    if (!calls.empty()) out.key("tool_calls").begin_array();
    for (std::size_t i = 0; i < calls.size(); ++i)
      out.raw("{" + chat_call(i, calls[i].name, calls[i].arguments) + "}");
    if (!calls.empty()) out.end_array();
    out.end_object();
    return chat_reply(ask, "chat.completion",
                      fmt::format(R"("choices":[{{"index":0,"message":{},"finish_reason":{}}}],{})", message,
                                  chat_finish(answer), chat_usage(answer)));
  }

  Events events(const Ask& ask, const Answer& answer, std::size_t chunk) const override {
    const std::vector<ToolCall> calls = chat_calls(answer);
    const bool refused = answer.finish == Finish::refused;
    Events events;
    const auto add = [&](const std::string& delta) { events.content.push_back(chat_delta(ask, delta)); };
    add(fmt::format(R"("role":"assistant","content":{})", refused || !calls.empty() ? "null" : R"("")"));
    for (const auto piece : pieces_of(answer.reasoning, chunk))
      add(R"("reasoning_content":)" + json::quote(piece));
    for (const auto piece : pieces_of(answer.text, chunk)) {
      add((refused ? R"("refusal":)" : R"("content":)") + json::quote(piece));
    }
    for (std::size_t i = 0; i < calls.size(); ++i) {
      add(fmt::format(R"("tool_calls":[{{"index":{},{}}}])", i, chat_call(i, calls[i].name, "")));
      for (const auto piece : pieces_of(calls[i].arguments, chunk)) {
        add(fmt::format(R"("tool_calls":[{{"index":{},"function":{{"arguments":{}}}}}])", i,
                        json::quote(piece)));
      }
    }
    events.ending = chat_delta(ask, "", chat_finish(answer));
    if (ask.stream_usage) events.ending += chat_event(ask, R"("choices":[],)" + chat_usage(answer));
    events.ending += "data: [DONE]\n\n";
    return events;
  }

  net::Response rejection(const Objection& objection) const override {
    return chat_error(400, "invalid_request_error", objection);
  }

  net::Response error(const ScriptedCall& step) const override {
    switch (step.fault) {
      case Fault::rate_limited: {
        net::Response reply = chat_error(429, "requests", {"Rate limit reached.", "", "rate_limit_exceeded"});
        const auto seconds = std::chrono::ceil<std::chrono::seconds>(step.retry_after).count();
        net::append_header(reply.headers, "retry-after", std::to_string(seconds));
        net::append_header(reply.headers, "retry-after-ms",
                           fmt::format("{:.0f}", to_milliseconds(step.retry_after)));
        return reply;
      }
      case Fault::quota:
        return chat_error(429, "insufficient_quota",
                          {"You exceeded your current quota.", "", "insufficient_quota"});
      case Fault::auth:
        return chat_error(401, "invalid_request_error",
                          {"Incorrect API key provided.", "", "invalid_api_key"});
      case Fault::not_found:
        return chat_error(404, "invalid_request_error",
                          {"The model does not exist.", "model", "model_not_found"});
      case Fault::schema_rejected:
        return rejection({"Invalid schema for response_format: levels of nesting exceeds limit.",
                          "response_format", "invalid_json_schema"});
      case Fault::context_length:
        return rejection(
            {"This model's maximum context length is 128000 tokens.", "messages", "context_length_exceeded"});
      case Fault::bad_request:
        return rejection(
            {"Invalid 'top_p': decimal above maximum value.", "top_p", "decimal_above_max_value"});
      default:
        return chat_error(503, "server_error", {"The server is overloaded.", "", "server_is_overloaded"});
    }
  }

  std::string stream_error() const override { return "data: " + error({}).body + "\n\n"; }
};

}  // namespace

const Api& openai_api() {
  static const OpenAiApi api;
  return api;
}

}  // namespace backstop::simulator
