#include "simulator/script.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"

namespace backstop::simulator {
namespace {

// In the order of Fault.
constexpr auto fault_names = std::to_array<std::string_view>(
    {"ok",         "unreachable",    "hang",         "stall",          "cut",
     "unfinished", "stream_error",   "junk",         "loop",           "truncated",
     "empty",      "malformed_call", "invalid_json", "fenced",         "schema_violation",
     "filtered",   "refusal",        "unavailable",  "rate_limited",   "schema_rejected",
     "auth",       "quota",          "not_found",    "context_length", "bad_request"});
static_assert(fault_names.size() == static_cast<std::size_t>(Fault::bad_request) + 1);

// Each says whether the value was of the right kind.
bool read_into(Fault& fault, json::Value value) {
  const auto* const found = std::ranges::find(fault_names, value.str());
  if (found != fault_names.end()) fault = static_cast<Fault>(found - fault_names.begin());
  return found != fault_names.end();
}

bool read_into(std::string& text, json::Value value) {
  text = value.str();
  return value.is_string();
}

bool read_into(bool& truth, json::Value value) {
  truth = value.is_true();
  return value.is_bool();
}

bool read_into(Duration& duration, json::Value value) {
  const auto parsed = parse_duration(value.str());
  duration = parsed.value_or(Duration());
  return parsed.has_value();
}

template <std::integral Count>
bool read_into(Count& count, json::Value value) {
  const std::int64_t number = value.integer().value_or(-1);
  count = static_cast<Count>(number);
  return number >= 0;
}

bool read_into(std::vector<ToolCall>& calls, json::Value value) {
  for (const json::Value call : value) {
    if (!call["name"].is_string() || !call["arguments"].is_object()) return false;
    calls.push_back({std::string(call["name"].str()), std::string(call["arguments"].raw())});
  }
  return value.is_array();
}

bool read_member(ScriptedCall& step, json::Value member) {
  const std::string_view key = member.key();
  if (key == "fault") return read_into(step.fault, member);
  if (key == "text") return read_into(step.text.emplace(), member);
  if (key == "reasoning") return read_into(step.reasoning, member);
  if (key == "calls") return read_into(step.calls, member);
  if (key == "finish") return read_into(step.finish, member);
  if (key == "thinking_tokens") return read_into(step.thinking_tokens, member);
  if (key == "chunk") return read_into(step.chunk, member) && step.chunk > 0;
  if (key == "after") return read_into(step.after.emplace(), member);
  if (key == "delay") return read_into(step.delay, member);
  if (key == "pace") return read_into(step.pace.emplace(), member);
  if (key == "retry_after") return read_into(step.retry_after, member);
  if (key == "sticky") return read_into(step.sticky, member);
  return key == "unless" && read_into(step.unless, member);
}

Result<ScriptedCall> read_step(json::Value value) {
  ScriptedCall step;
  if (!value.is_object() && !read_into(step.fault, value)) {
    return Error{
        fmt::format("{} is no fault. The faults are {}.", value.raw(), fmt::join(fault_names, ", "))};
  }
  for (const json::Value member : value) {
    if (!read_member(step, member)) {
      return Error{fmt::format("A step cannot have \"{}\": {}.", member.key(), excerpt(member.raw(), 80))};
    }
  }
  return step;
}

}  // namespace

std::string_view name_of(Fault fault) { return fault_names.at(static_cast<std::size_t>(fault)); }

Result<Script> Script::parse(std::string_view text) {
  json::Document document;
  const auto root = document.parse(text);
  if (!root) return root.error();
  Script script;
  if (!read_into(script.model_, (*root)["model"]) || !(*root)["steps"].is_array()) {
    return Error{"A script needs a string \"model\" and an array \"steps\"."};
  }
  script.cycle_ = (*root)["cycle"].is_true();
  for (const json::Value value : (*root)["steps"]) {
    auto step = read_step(value);
    if (!step) return step.error();
    script.steps_.push_back(std::move(*step));
  }
  return script;
}

ScriptedCall Script::next(const std::string& prompt) {
  if (stuck_ && stuck_->first == prompt) return stuck_->second;
  if (steps_.empty() || (played_ >= steps_.size() && !cycle_)) return {};
  ScriptedCall step = steps_[played_++ % steps_.size()];
  if (!step.unless.empty() && contains(prompt, step.unless)) step.fault = Fault::none;
  if (step.sticky) stuck_.emplace(prompt, step);
  return step;
}

}  // namespace backstop::simulator
