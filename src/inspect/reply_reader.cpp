#include "backstop/inspect/reply_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "backstop/core/json_splice.hpp"
#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "inspect/normalize.hpp"

namespace backstop::inspect {
namespace {

// Deep enough for any value that a request's schema can describe.
constexpr std::size_t deepest_reply = 1000;
constexpr std::string_view broken_character = "\xEF\xBF\xBD";
constexpr std::size_t usual_events = 6;  // of a whole reply with one part

Failure junk(std::string detail) { return {.kind = FailureKind::unavailable, .detail = std::move(detail)}; }

Failure cut_short() {
  return {.kind = FailureKind::unreachable, .detail = "the stream ended without its final event"};
}

bool looks_like_sse(std::string_view body) {
  body = trim(body);
  return body.starts_with("data:") || body.starts_with("event:") || body.starts_with(':');
}

// Some servers never give a finish reason, and others leave it out when they give up. Only the text tells
// which: a sentence was broken off if it runs to several words, unlike a name, and is no item or heading.
bool stops_in_mid_sentence(const dialect::Choice& choice) {
  if (choice.finish != dialect::Finish::stop || !choice.native_finish.empty() || choice.parts.empty() ||
      choice.parts.back().kind != dialect::PartKind::text) {
    return false;
  }
  const std::string_view text = trim(choice.parts.back().text);
  const std::string_view line = text.substr(text.rfind('\n') + 1);
  constexpr int fewest_spaces = 3;
  return std::ranges::count(line, ' ') >= fewest_spaces &&
         std::isalpha(static_cast<unsigned char>(line.front())) != 0 &&
         (std::islower(static_cast<unsigned char>(line.back())) != 0 || line.back() == ',');
}

// A server that writes arguments anew may space them differently.
bool starts_with_but_for_spaces(std::string_view text, std::string_view start) {
  std::size_t at = 0;
  for (const char character : start) {
    if (character == ' ') continue;
    at = text.find_first_not_of(' ', at);
    if (at == std::string_view::npos || text[at] != character) return false;
    ++at;
  }
  return true;
}

// A body with the dialect's own finish reasons in place of a host's, so that all else in it is kept.
std::optional<std::string> with_standard_finishes(json::Value body, std::span<const dialect::Event> events,
                                                  const dialect::RequestView& request) {
  // OpenAI itself ends a forced call with `stop`.
  const bool is_forced = request.tool_choice == dialect::ToolChoice::named ||
                         request.tool_choice == dialect::ToolChoice::required;
  json::Splice splice;
  for (const dialect::Event& event : events) {
    if (event.kind == dialect::Event::Kind::finish && !event.name.empty() && event.name != event.text &&
        (event.irregular || !is_forced)) {
      splice.replace(event.source, json::quote(event.name));
    }
  }
  return splice.empty() ? std::nullopt : std::optional(splice.apply(body));
}

}  // namespace

ReplyReader::ReplyReader(Options options, const Expectation& expectation, FrameSink* sink)
    : options_(options), expectation_(expectation), sink_(sink), loops_(expectation) {
  reply_.origin = options.dialect;
}

void ReplyReader::expect_more() {
  dialect::Choice& choice = reply_.choices.front();
  earlier_parts_ = choice.parts.size();
  earlier_usage_ = reply_.usage;
  choice.finish = dialect::Finish::none;
  choice.continuation.clear();
  reply_.ended = false;
  options_.assemble = false;
  steady_ = false;
  decoder_ = dialect::provider_dialect(options_.dialect).make_decoder();
}

void ReplyReader::discard() {
  reply_.choices.clear();
  frames_.reset();
  assembler_.reset();
  loops_.discard();
  argument_pieces_.clear();
  std::string().swap(whole_);
  std::string().swap(matched_text_);
  document_ = {};
  has_body_ = false;
}

std::size_t ReplyReader::held_bytes() const {
  std::size_t bytes = whole_.size() + matched_text_.size() + (frames_ ? frames_->pending() : 0);
  for (const dialect::Choice& choice : reply_.choices) {
    for (const dialect::Part& part : choice.parts) bytes += part.text.size();
  }
  return bytes;
}

void ReplyReader::begin(std::string_view content_type) {
  const dialect::ProviderDialect& wire = dialect::provider_dialect(options_.dialect);
  decoder_ = wire.make_decoder();
  const std::string type = to_lower(content_type.substr(0, content_type.find(';')));
  frames_ =
      contains(type, "event-stream") || contains(type, "eventstream") ? wire.make_frame_reader() : nullptr;
  assembler_.reset();
  pattern_.forget();
  matched_text_.clear();
  has_body_ = false;
}

std::optional<Failure> ReplyReader::feed(std::string_view bytes) {
  if (!frames_) {
    if (whole_.empty()) whole_.reserve(bytes.size() + json::padding);
    whole_ += bytes;
    return std::nullopt;
  }
  frames_->feed(bytes);
  return read_frames();
}

std::optional<Failure> ReplyReader::read_frames() {
  while (!reply_.ended) {
    const auto frame = frames_->next();
    if (!frame) return junk(frame.error().message);
    if ((*frame ? (*frame)->data.size() : frames_->pending()) > options_.most_event_bytes) {
      return junk(fmt::format("an event is larger than the limit of {} bytes", options_.most_event_bytes));
    }
    if (!*frame) break;
    if (auto failure = read_frame(**frame)) return failure;
  }
  return std::nullopt;
}

// Fills `events_`, and points `frame` at the text that they point into.
std::optional<Failure> ReplyReader::decode(Frame& frame) {
  events_.clear();
  if (const dialect::Event* event = pattern_.match(frame)) {
    events_.push_back(*event);
    const std::string_view text = event->source.raw();
    if (options_.assemble) matched_text_ += text.substr(1, text.size() - 2);
    // Most streams now need no tree until their end, which may be far off.
    if (!document_.text().empty()) std::exchange(document_, {});
    return std::nullopt;
  }
  assemble_matched_frames();
  // Whether it must be JSON is the decoder's call.
  static_cast<void>(document_.parse(frame.data, deepest_reply));
  frame.data = document_.text();
  if (auto failure = decoder_->read_frame(frame, document_.root(), events_)) return failure;
  // A Responses decoder must see all text, and no two of its frames have the same number anyway.
  if (options_.dialect != dialect::Id::openai_responses) pattern_.learn(frame, document_.root(), events_);
  if (options_.assemble) {
    if (!assembler_) assembler_ = dialect::caller_dialect(options_.dialect).make_assembler();
    assembler_->add(frame, document_.root());
  }
  return std::nullopt;
}

// A run of frames that fitted the pattern goes to the assembler as one.
void ReplyReader::assemble_matched_frames() {
  if (matched_text_.empty()) return;
  json::Document joined;
  const auto root =
      joined.adopt(pattern_.frame_with('"' + std::exchange(matched_text_, {}) + '"'), deepest_reply);
  if (root) assembler_->add({.name = pattern_.name(), .data = joined.text()}, *root);
}

std::optional<Failure> ReplyReader::read_frame(Frame frame) {
  auto failure = decode(frame);
  apply_events();
  if (failure) return failure;
  for (const dialect::Event& event : events_) {
    if (auto loop = loops_.see(event, reply_)) return loop;
  }
  if (sink_ != nullptr) sink_->on_frame(frame, events_, reply_);
  if (loops_.past_enforced_limit() && !decoder_->complete()) end_at_limit();
  return std::nullopt;
}

// Does what the provider would have done, had it been sent the limit.
void ReplyReader::end_at_limit() {
  for (dialect::Choice& choice : reply_.choices) {
    if (choice.finish == dialect::Finish::none) choice.finish = dialect::Finish::length;
  }
  reply_.ended = true;
  reply_.rewritten = true;
  ended_at_limit_ = true;
}

// Some servers put all the arguments so far in each piece. A piece that begins with those before it is one
// such, unless they end where a nested value can begin.
void ReplyReader::notice_restatement(dialect::Event& event) {
  ArgumentPiece& last = argument_pieces_[{event.choice, event.part}];
  if (last.size > 0 && event.text.starts_with('{') && !event.replaces) {
    const std::string_view so_far = reply_.choices.at(event.choice).parts.at(event.part).text;
    const std::string_view older = so_far.substr(0, so_far.size() - std::min(last.size, so_far.size()));
    const auto is_restated = [&](std::string_view before) {
      const bool awaits_value = contains(":[,", last_characters(trim(before), 1));
      return starts_with_but_for_spaces(event.text, before) && (last.restated || !awaits_value);
    };
    const std::string_view newest = so_far.substr(older.size());
    event.replaces = is_restated(so_far) || (newest.starts_with(older) && is_restated(newest));
  }
  last = {.size = event.text.size(), .restated = event.replaces};
  has_replaced_text_ = has_replaced_text_ || event.replaces;
}

// A server that cuts text by UTF-16 units can put the two escapes of one character in two events.
void ReplyReader::mend_pair(dialect::Event& event) {
  using Kind = dialect::Event::Kind;
  if (event.kind != Kind::finish && (event.kind != Kind::delta || event.text.empty())) return;
  const bool is_piece = event.kind == Kind::delta && event.text == event.source.str();
  const std::string_view raw = event.source.raw();
  if (const HalfPair half = std::exchange(half_pair_, {}); !half.escape.empty()) {
    json::Document joined;
    if (is_piece && half.choice == event.choice && half.part == event.part &&
        joined.parse(fmt::format("\"{}{}", half.escape, raw.substr(1)))) {
      event.text = mended_.emplace_front(joined.root().str());
    } else {
      reply_.choices.at(half.choice).parts.at(half.part).text += broken_character;
    }
  }
  constexpr std::size_t escape_size = 6;
  if (!is_piece || !event.text.ends_with(broken_character) || raw.size() < escape_size + 2) return;
  std::string last = to_lower(raw.substr(raw.size() - escape_size - 1, escape_size));
  if (last < "\\ud800" || last > "\\udbff") return;
  half_pair_ = {std::move(last), event.choice, event.part};
  event.text.remove_suffix(broken_character.size());
}

void ReplyReader::apply_events() {
  using Kind = dialect::Event::Kind;
  mended_.clear();
  for (dialect::Event& event : events_) {
    event.part += earlier_parts_;
    event.usage.output += earlier_usage_.output;
    event.usage.reasoning += earlier_usage_.reasoning;
    if (!half_pair_.escape.empty() || event.text.ends_with(broken_character)) mend_pair(event);
    if (event.commentary && hides_commentary(expectation_)) event.part_kind = dialect::PartKind::reasoning;
    if (event.kind == Kind::delta && event.part_kind == dialect::PartKind::call && !event.text.empty() &&
        !has_body_) {
      notice_restatement(event);
    }
    reply_.apply(event);
    note_progress(event);
  }
}

void ReplyReader::note_progress(const dialect::Event& event) {
  using Kind = dialect::Event::Kind;
  if (event.kind == Kind::part_end || event.kind == Kind::finish) {
    progressed_ = true;
    // Choices can come one after another, and the next may begin by thinking.
    steady_ = event.kind == Kind::finish && std::ssize(reply_.choices) >= expectation_.request->choices;
  } else if (event.kind == Kind::delta) {
    // An empty delta only opens a part, except that a built-in tool shows its progress so.
    const bool is_empty = event.text.empty() && event.name.empty() && event.signature.empty();
    progressed_ = progressed_ || !is_empty || event.part_kind == dialect::PartKind::opaque;
    if (event.part_kind != dialect::PartKind::text || event.commentary || expectation_.may_call()) {
      steady_ = false;
    } else if (!steady_) {
      steady_ = !trim(event.text).empty();
    }
  }
}

bool ReplyReader::stream_may_be_at_fault(const Failure& failure) const {
  if (!streaming() || ended_at_limit_) return false;
  switch (failure.kind) {
    case FailureKind::invalid_json:
    case FailureKind::malformed_call:
    case FailureKind::empty:
      return true;
    case FailureKind::schema_violation:
      return reply_.rewritten;
    case FailureKind::unavailable:  // junk, or an error that has no status
      return failure.status == 0;
    case FailureKind::unreachable:
      return failure.detail == cut_short().detail;
    default:
      return false;
  }
}

std::optional<Failure> ReplyReader::finish() {
  auto failure = read_rest();
  if (!failure) normalize(reply_, expectation_);
  return failure;
}

std::optional<Failure> ReplyReader::read_rest() {
  if (!frames_ && looks_like_sse(whole_)) {
    frames_ = make_sse_reader();
    frames_->feed(std::exchange(whole_, {}));
  }
  if (!frames_) return read_whole(std::exchange(whole_, {}));
  if (auto failure = read_frames()) return failure;
  const bool was_complete = decoder_->complete();
  frames_->close();
  auto failure = read_frames();
  // Half an event at the very end is a cut, not junk.
  if (failure && (document_.root().exists() || failure->kind != FailureKind::unavailable)) return failure;
  return failure && !was_complete ? cut_short() : end_stream();
}

bool ReplyReader::finish_early() {
  // Choices can come one after another, so the end of one is not the end of all.
  if (!frames_ || std::ssize(reply_.choices) < expectation_.request->choices || end_stream()) return false;
  normalize(reply_, expectation_);
  return true;
}

std::optional<Failure> ReplyReader::end_stream() {
  if (ended_at_limit_) return std::nullopt;
  if (!decoder_->complete()) return cut_short();
  if (options_.dialect == dialect::Id::openai_chat && !expectation_.request->has_stop &&
      std::ranges::any_of(reply_.choices, stops_in_mid_sentence)) {
    return cut_short();
  }
  return assembler_ && !has_replaced_text_ ? read_assembled() : std::nullopt;
}

// Reads the reply again as the caller will get it, so that an amendment can be made in that body.
std::optional<Failure> ReplyReader::read_assembled() {
  assemble_matched_frames();
  dialect::Reply streamed = std::exchange(reply_, {.origin = options_.dialect});
  decoder_ = dialect::provider_dialect(options_.dialect).make_decoder();
  auto failure = read_whole(std::exchange(assembler_, nullptr)->body());
  if (!failure && streamed.rewritten && reply_.output_bytes < streamed.output_bytes / 2) {
    reply_ = std::move(streamed);  // the last event lacked the output
  }
  return failure;
}

std::optional<Failure> ReplyReader::read_whole(std::string body) {
  const auto root = document_.adopt(std::move(body), deepest_reply);
  if (!root)
    return junk(fmt::format("the reply is not JSON ({}): {}", root.error().message,
                            excerpt(trim(document_.text()), 120)));
  if (root->is_array()) {  // Gemini's other way to stream
    const json::Document array = std::move(document_);
    document_ = {};
    frames_ = make_sse_reader();
    for (const json::Value element : array.root()) {
      if (auto failure = read_frame({.data = element.raw()})) return failure;
    }
    return end_stream();
  }
  half_pair_ = {};
  events_.clear();
  events_.reserve(usual_events);
  auto failure = decoder_->read_body(*root, events_);
  if (auto mended = with_standard_finishes(*root, events_, *expectation_.request); mended && !failure) {
    decoder_ = dialect::provider_dialect(options_.dialect).make_decoder();
    return read_whole(std::move(*mended));
  }
  has_body_ = true;
  apply_events();
  return failure;
}

}  // namespace backstop::inspect
