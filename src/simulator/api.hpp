#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/json.hpp"
#include "backstop/net/server.hpp"
#include "simulator/script.hpp"

namespace backstop::simulator {

inline constexpr std::string_view json_type = "content-type: application/json\r\n";
inline constexpr std::string_view stream_type = "content-type: text/event-stream\r\n";

// What a request asks for, in either dialect.
struct Ask {
  std::string model;
  std::string prompt;  // the system text and the turns, as JSON
  bool stream = false;
  bool stream_usage = false;
  std::optional<std::int64_t> limit;
  bool wants_json = false;
  std::string forced_tool;
  json::Value schema;  // of the answer, or of the forced tool's arguments
};

enum class Finish { stop, length, filtered, refused, malformed_call };

// What the model said.
struct Answer {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;
  Finish finish = Finish::stop;
  std::string finish_word;  // overrides the dialect's word for `finish`
  std::int64_t input_tokens = 0;
  std::int64_t output_tokens = 0;
  std::int64_t thinking_tokens = 0;
};

// A stream, framed. It is not finished without `ending`.
struct Events {
  std::vector<std::string> content;
  std::string ending;
};

// Why the real provider would answer 400.
struct Objection {
  std::string message;
  std::string param;
  std::string code;
};

// One dialect.
class Api {
 public:
  virtual ~Api() = default;
  virtual Ask read(const net::Request& request, json::Value body) const = 0;
  virtual std::optional<Objection> object_to(const Ask& ask, json::Value body) const = 0;

  virtual std::string whole(const Ask& ask, const Answer& answer) const = 0;
  virtual Events events(const Ask& ask, const Answer& answer, std::size_t chunk) const = 0;
  virtual net::Response rejection(const Objection& objection) const = 0;
  virtual net::Response error(const ScriptedCall& step) const = 0;  // for a fault that is an HTTP error
  virtual std::string stream_error() const = 0;
};

const Api& openai_api();
const Api& gemini_api();

std::optional<Objection> openai_objection(const Ask& ask, json::Value body);
std::optional<Objection> gemini_objection(const Ask& ask, json::Value body);

// Google reads field names in camelCase and in snake_case.
std::string camel_case(std::string_view name);
json::Value gemini_field(json::Value object, std::string_view camel_name);

// UTF-8 text in pieces of `characters`.
std::vector<std::string_view> pieces_of(std::string_view text, std::size_t characters);

// What a model would say to `ask` in this step, within its token limit.
Answer compose(const Ask& ask, const ScriptedCall& step);

}  // namespace backstop::simulator
