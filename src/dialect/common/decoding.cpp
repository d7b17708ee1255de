#include "dialect/common/decoding.hpp"

#include "backstop/core/json_writer.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

bool carries_error(json::Value value) {
  bool has_message = false;
  bool has_reply = false;
  for (const json::Value member : value) {
    const std::string_view key = member.key();
    // Some servers put an empty `error` in every good reply.
    if (key == "error" && (member.size() > 0 || !member.str().empty())) return true;
    if (key == "base_resp" && member["status_code"].integer().value_or(0) != 0) return true;  // MiniMax
    if (key == "x_groq" && !member["error"].str().empty()) return true;
    if (member.is_string() && (key == "message" || key == "msg" || key == "detail")) has_message = true;
    if (key == "type" ? member.str() != "error" : member.size() > 0) has_reply = true;
  }
  return has_message && !has_reply;
}

constexpr Named<Finish> hosts_finish_reasons[] = {
    {"stop", Finish::stop},
    {"end", Finish::stop},
    {"eos", Finish::stop},
    {"eos_token", Finish::stop},
    {"end_turn", Finish::stop},
    {"end_of_turn", Finish::stop},
    {"stop_sequence", Finish::stop},
    {"complete", Finish::stop},
    {"completed", Finish::stop},
    {"finished", Finish::stop},
    {"done", Finish::stop},
    {"normal", Finish::stop},
    {"tool_calls", Finish::tool_calls},
    {"tool_call", Finish::tool_calls},
    {"tool_use", Finish::tool_calls},
    {"function_call", Finish::tool_calls},
    {"length", Finish::length},
    {"max_tokens", Finish::length},
    {"max_output_tokens", Finish::length},
    {"model_length", Finish::context_full},
    {"context_length_exceeded", Finish::context_full},
    {"model_context_window_exceeded", Finish::context_full},
    {"content_filter", Finish::filtered},
    {"content_filtered", Finish::filtered},
    {"sensitive", Finish::filtered},
    {"safety", Finish::filtered},
    {"recitation", Finish::filtered},
    {"prohibited_content", Finish::filtered},
    {"refusal", Finish::refusal},
    {"guardrail_intervened", Finish::refusal},
    {"repetition", Finish::repetition},
    {"malformed_function_call", Finish::malformed_call},
    {"unexpected_tool_call", Finish::malformed_call},
    {"error", Finish::error},
    {"network_error", Finish::error},
    {"abort", Finish::error},
    {"aborted", Finish::error},
    {"insufficient_system_resource", Finish::error},
};

}  // namespace

std::int64_t count_of(json::Value number) {
  return std::clamp<std::int64_t>(number.integer().value_or(0), 0, std::int64_t{1} << 40);
}

std::optional<std::size_t> choice_index(json::Value index, std::size_t otherwise) {
  const std::int64_t number = index.integer().value_or(static_cast<std::int64_t>(otherwise));
  if (number < 0 || number >= most_choices) return std::nullopt;
  return static_cast<std::size_t>(number);
}

Failure junk(std::string_view what) {
  return {.kind = FailureKind::unavailable, .detail = concat({"the provider's reply ", what})};
}

Finish finish_in_any_words(std::string_view reason) {
  // Gemini's compatible API gives two, as in "function_call_filter: MALFORMED_FUNCTION_CALL".
  const std::string words = to_lower(reason);
  const std::string_view first = std::string_view(words).substr(0, words.find(':'));
  const std::string_view last = trim(std::string_view(words).substr(words.find(':') + 1));
  return look_up(hosts_finish_reasons, first, look_up(hosts_finish_reasons, last, Finish::unknown));
}

std::optional<Failure> BasicDecoder::read_body(json::Value body, std::vector<Event>& events) {
  events_ = &events;
  kept_.clear();
  if (carries_error(body.is_array() ? body.at(0) : body) || body["object"].str() == "error") {
    return reported_failure(body);
  }
  if (!body.is_object()) return junk("is not a JSON object");
  return decode_body(body);
}

std::optional<Failure> BasicDecoder::read_frame(const Frame& frame, json::Value data,
                                                std::vector<Event>& events) {
  events_ = &events;
  kept_.clear();
  if (data.is_object()) {
    if (frame.name == "error" || carries_error(data)) return reported_failure(data);
    return decode_frame(frame.name, data);
  }
  if (trim(frame.data) == "[DONE]") return decode_done();
  if (carries_error(data.at(0))) return reported_failure(data);
  if (is_one_of(frame.name, {"ping", "keepalive"}) || data.is_null()) return std::nullopt;
  if (frame.name == "error") return junk(concat({"ended in an error: ", excerpt(frame.data, 200)}));
  return junk("holds an event that is not a JSON object");
}

Event& BasicDecoder::emit(Event::Kind kind) {
  Event& event = events_->emplace_back();
  event.kind = kind;
  return event;
}

void BasicDecoder::emit_start(std::string_view id, std::string_view model) {
  if (std::exchange(started_, true)) return;
  Event& event = emit(Event::Kind::start);
  event.id = id;
  event.name = model;
}

Event& BasicDecoder::emit_delta(std::size_t part, PartKind kind, json::Value source, std::size_t choice) {
  emit_start({}, {});
  has_output_ = true;
  Event& event = emit(Event::Kind::delta);
  event.choice = choice;
  event.part = part;
  event.part_kind = kind;
  event.text = source.str();
  event.source = source;
  return event;
}

Event& BasicDecoder::emit_part_end(std::size_t part, PartKind kind, std::size_t choice) {
  Event& event = emit(Event::Kind::part_end);
  event.choice = choice;
  event.part = part;
  event.part_kind = kind;
  return event;
}

Usage& BasicDecoder::emit_usage(const Usage& usage) {
  Usage& emitted = emit(Event::Kind::usage).usage = usage;
  emitted.input_reported = usage.input > 0;
  emitted.output_reported = usage.output > 0 || (usage.input > 0 && !has_output_ && complete());
  return emitted;
}

Event& BasicDecoder::emit_finish(ChoiceTally& tally, Finish finish, json::Value reason, std::size_t choice) {
  emit_start({}, {});
  if (finish == Finish::stop && tally.has_calls) finish = Finish::tool_calls;
  if ((finish == Finish::stop || finish == Finish::filtered) && tally.has_refusal) finish = Finish::refusal;
  tally.finished = true;
  Event& event = emit(Event::Kind::finish);
  event.choice = choice;
  event.finish = finish;
  event.text = reason.str();
  event.source = reason;
  return event;
}

std::string_view BasicDecoder::one_line(json::Value value) {
  if (!contains(value.raw(), "\n") && !contains(value.raw(), "\r")) return value.raw();
  std::string text;
  json::Writer(text).compact(value);
  return keep(std::move(text));
}

}  // namespace backstop::dialect
