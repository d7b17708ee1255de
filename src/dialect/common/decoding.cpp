#include "dialect/common/decoding.hpp"

#include "backstop/core/json_writer.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

// Some servers put an empty `error` in every good reply.
bool carries_error(json::Value value) {
  const json::Value error = value["error"];
  return error.size() > 0 || !error.str().empty();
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

std::optional<Failure> BasicDecoder::read_body(json::Value body, std::vector<Event>& events) {
  events_ = &events;
  kept_.clear();
  if (carries_error(body.is_array() ? body.at(0) : body) || body["object"].str() == "error") {
    return failure_inside(body);
  }
  if (!body.is_object()) return junk("is not a JSON object");
  return decode_body(body);
}

std::optional<Failure> BasicDecoder::read_frame(const Frame& frame, json::Value data,
                                                std::vector<Event>& events) {
  events_ = &events;
  kept_.clear();
  if (data.is_object()) {
    if (frame.name == "error" || carries_error(data)) return failure_inside(data);
    return decode_frame(frame.name, data);
  }
  if (trim(frame.data) == "[DONE]") return decode_done();
  if (carries_error(data.at(0))) return failure_inside(data);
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
  Event& event = emit(Event::Kind::delta);
  event.choice = choice;
  event.part = part;
  event.part_kind = kind;
  event.text = source.str();
  event.source = source;
  return event;
}

void BasicDecoder::emit_part_end(std::size_t part, PartKind kind, std::size_t choice) {
  Event& event = emit(Event::Kind::part_end);
  event.choice = choice;
  event.part = part;
  event.part_kind = kind;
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
  if (value.raw().find_first_of("\r\n") == std::string_view::npos) return value.raw();
  std::string text;
  json::Writer(text).compact(value);
  return keep(std::move(text));
}

}  // namespace backstop::dialect
