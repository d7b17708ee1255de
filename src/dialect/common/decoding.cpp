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
    if (key == "errors" && member.size() > 0 && value["success"].is_false()) return true;  // Cloudflare
    if (key == "Response" && member["Error"]) return true;                                 // Tencent
    if (member.is_string() && is_one_of(key, {"message", "msg", "error_msg", "detail"})) has_message = true;
    if (key == "type" ? member.str() != "error" : member.size() > 0) has_reply = true;
  }
  return has_message && !has_reply;
}

// In lower case and without the marks between words.
constexpr Named<Finish> hosts_finish_reasons[] = {
    {"stop stopped stopsequence stopword end endturn endofturn endoftext eos eostoken eosreached eot "
     "complete "
     "completed finish finished done normal success",
     Finish::stop},
    {"toolcalls toolcall tooluse functioncall", Finish::tool_calls},
    {"length maxtokens maxoutputtokens maxlength tokenlimit", Finish::length},
    {"modellength contextlengthexceeded modelcontextwindowexceeded", Finish::context_full},
    {"contentfilter contentfiltered sensitive safety recitation prohibitedcontent blocklist spii modelarmor",
     Finish::filtered},
    {"refusal guardrailintervened", Finish::refusal},
    {"repetition", Finish::repetition},
    {"malformedfunctioncall unexpectedtoolcall", Finish::malformed_call},
    {"error networkerror abort aborted insufficientsystemresource", Finish::error},
};

Finish finish_named(std::string_view reason) {
  std::string word = to_lower(reason);
  std::erase_if(word, [](char each) { return each == '_' || each == '-' || each == ' '; });
  replace_all(word, "finishreason", "");
  for (const auto& [words, finish] : hosts_finish_reasons) {
    if (contains(concat({" ", words, " "}), concat({" ", word, " "}))) return finish;
  }
  return Finish::unknown;
}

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
  const Finish first = finish_named(reason.substr(0, reason.find(':')));
  return first != Finish::unknown ? first : finish_named(reason.substr(reason.find(':') + 1));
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
