#include "observe/lines.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <set>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/observe/captured.hpp"
#include "observe/batch_tree.hpp"
#include "observe/ending.hpp"
#include "observe/path_counts.hpp"

namespace backstop::observe {
namespace {

constexpr std::size_t max_name_characters = 200;
constexpr std::size_t max_note_characters = 500;
constexpr std::size_t max_paths_shown = 16;
constexpr std::size_t max_adjustments = 16;

template <class Test>
bool any_byte(std::string_view text, Test test) {
  bool found = false;
  for (const char c : text) found |= test(static_cast<unsigned char>(c));  // no branch: names are short
  return found;
}

void tidy_text(std::string& text, std::size_t max_characters) {
  if (text.size() > max_characters || any_byte(text, [](unsigned char c) { return c >= 0x80; })) {
    text = excerpt(text, max_characters);
  }
}

// Keeps the first `most` that differ, in their order.
void tidy_list(std::vector<std::string>& texts, std::size_t most) {
  if (texts.empty()) return;
  std::set<std::string> seen;
  for (std::string& text : std::exchange(texts, {})) {
    tidy_text(text, max_name_characters);
    if (seen.insert(text).second) texts.push_back(std::move(text));
    if (texts.size() == most) break;
  }
}

// A line is written for every request, so its fixed parts are copied in whole rather than quoted key by key.
class Line {
 public:
  void clear() { size_ = 0; }
  std::string_view text() const { return {buffer_.data(), size_}; }

  [[gnu::always_inline]] Line& raw(std::string_view json) {
    std::memcpy(room_for(json.size()), json.data(), json.size());
    size_ += json.size();
    return *this;
  }
  Line& string(std::string_view text) {
    if (text.empty()) return raw("\"\"");
    if (any_byte(text, [](unsigned char c) { return c < 0x20 || c == '"' || c == '\\'; })) {
      return raw(json::quote(text));
    }
    return raw("\"").raw(text).raw("\"");
  }
  Line& string_if(std::string_view key, std::string_view text) {
    return text.empty() ? *this : raw(key).string(text);
  }
  // For Backstop's own names and ids, which need no escaping.
  Line& word(std::string_view key, std::string_view text) {
    return text.empty() ? *this : raw(key).raw("\"").raw(text).raw("\"");
  }
  Line& strings_if(std::string_view key, std::span<const std::string> texts) {
    if (texts.empty()) return *this;
    std::string_view before = "[";
    raw(key);
    for (const std::string& text : texts) raw(std::exchange(before, ",")).string(text);
    return raw("]");
  }
  Line& any_bytes(std::string_view bytes) { return string(excerpt(bytes, bytes.size())); }
  Line& count_if(std::string_view key, std::int64_t count) {
    return count == 0 ? *this : raw(key).integer(count);
  }
  template <std::integral Number>
  Line& integer(Number number) {
    constexpr std::size_t longest = 20;
    char* at = room_for(longest);
    size_ += static_cast<std::size_t>(std::to_chars(at, at + longest, number).ptr - at);
    return *this;
  }
  Line& milliseconds(Duration duration) {
    const std::int64_t micros = std::max<std::int64_t>(duration / std::chrono::microseconds(1), 0);
    return integer(micros / 1000).thousandths(micros % 1000);
  }
  // RFC 3339 in UTC, to the millisecond.
  Line& time(WallTime now) {
    const auto second = std::chrono::floor<std::chrono::seconds>(now);
    if (second != second_ || second_text_.empty()) {
      second_ = second;
      second_text_ = fmt::format("\"{:%FT%T}", fmt::gmtime(std::chrono::system_clock::to_time_t(second)));
    }
    return raw(second_text_).thousandths((now - second) / std::chrono::milliseconds(1)).raw("Z\"");
  }

 private:
  Line& thousandths(std::int64_t count) {
    const auto digit = [](std::int64_t number) { return static_cast<char>('0' + number % 10); };
    const std::array fraction{'.', digit(count / 100), digit(count / 10), digit(count)};
    return raw({fraction.data(), fraction.size()});
  }
  [[gnu::always_inline]] char* room_for(std::size_t bytes) {
    if (buffer_.size() - size_ < bytes) grow(bytes);
    return buffer_.data() + size_;
  }
  // Kept apart, so that raw() is small enough to be inlined and a literal is copied without a call.
  [[gnu::cold, gnu::noinline]] void grow(std::size_t bytes) { buffer_.resize(2 * (size_ + bytes)); }

  std::string buffer_;
  std::size_t size_ = 0;
  WallTime second_;
  std::string second_text_;
};

void describe_usage(Line& line, const AttemptRecord& attempt) {
  const cost::Tokens& tokens = attempt.tokens;
  line.raw(",\"input_tokens\":").integer(tokens.input).raw(",\"output_tokens\":").integer(tokens.output);
  line.count_if(",\"cached_tokens\":", tokens.cached_input)
      .count_if(",\"cache_write_tokens\":", tokens.cache_write);
  line.count_if(",\"reasoning_tokens\":", tokens.reasoning);
  if (tokens.estimated) line.raw(",\"estimated\":true");
  if (attempt.cost) line.raw(",\"cost_usd\":").raw(to_string(*attempt.cost));
}

void describe_items(Line& line, const BatchPart& part) {
  line.raw("\"first_item\":").integer(part.first_item).raw(",\"items\":").integer(part.item_count);
}

// Leaves the object open.
void describe_attempt(Line& line, const AttemptRecord& attempt) {
  line.raw("\"target\":").string(attempt.target);
  if (attempt.cure != Cure::none) line.word(",\"cure\":", name_of(attempt.cure));
  if (attempt.part) describe_items(line.raw(","), *attempt.part);
  if (attempt.failure) {
    line.word(",\"kind\":", name_of(*attempt.failure))
        .word(",\"class\":", name_of(class_of(*attempt.failure)));
  }
  line.count_if(",\"status\":", attempt.status);
  if (attempt.waited > Duration()) line.raw(",\"waited_ms\":").milliseconds(attempt.waited);
  line.raw(",\"start_ms\":").milliseconds(attempt.start).raw(",\"ms\":").milliseconds(attempt.duration);
  describe_usage(line, attempt);
  if (attempt.delivered) line.raw(",\"delivered\":true");
  if (attempt.healed) line.raw(",\"healed\":true");
  if (attempt.cancelled) line.raw(",\"cancelled\":true");
  line.word(",\"span_id\":", attempt.span_id).string_if(",\"note\":", attempt.note);
  line.strings_if(",\"adjustments\":", attempt.adjustments)
      .strings_if(",\"schema_paths\":", shown_paths(attempt));
}

void describe_parts(Line& line, const std::vector<PartNode>& parts) {
  if (parts.empty()) return;
  std::string_view before = ",\"parts\":[{";
  for (const PartNode& part : parts) {
    describe_items(line.raw(std::exchange(before, ",{")), part.items);
    std::string_view before_attempt = ",\"attempts\":[";
    for (const std::size_t attempt : part.attempts)
      line.raw(std::exchange(before_attempt, ",")).integer(attempt + 1);
    line.raw("]");
    if (part.at_fault) line.raw(",\"at_fault\":true");
    describe_parts(line, part.parts);
    line.raw("}");
  }
  line.raw("]");
}

void describe_copy(Line& line, const RequestCopy& copy) {
  line.raw("{\"path\":").any_bytes(copy.path).raw(",\"headers\":[");
  std::string_view before = "[";
  for (const auto& [name, value] : copy.headers)
    line.raw(std::exchange(before, ",[")).any_bytes(name).raw(",").any_bytes(value).raw("]");
  line.raw("],\"body\":").any_bytes(copy.body).raw("}");
}

}  // namespace

void tidy(RequestRecord& request) {
  tidy_text(request.model, max_name_characters);
  tidy_text(request.caller_request_id, max_name_characters);
  tidy_text(request.note, max_note_characters);
  for (AttemptRecord& attempt : request.attempts) {
    tidy_text(attempt.target, max_name_characters);
    tidy_text(attempt.note, max_note_characters);
    tidy_list(attempt.adjustments, max_adjustments);
    // A thousand bad rows of one array are one fault of one answer.
    tidy_list(attempt.schema_paths, PathCounts::max_tracked);
    if (attempt.span_id.empty()) continue;
    for (std::string* text : {&attempt.response_id, &attempt.response_model, &attempt.finish_reason})
      tidy_text(*text, max_name_characters);
  }
}

std::string tidy_id(std::string_view id) { return excerpt(id, max_name_characters); }

std::span<const std::string> shown_paths(const AttemptRecord& attempt) {
  return std::span(attempt.schema_paths).first(std::min(attempt.schema_paths.size(), max_paths_shown));
}

std::string_view request_line(const RequestRecord& request, WallTime now) {
  thread_local Line line;
  line.clear();
  const Ending ending = ending_of(request);
  line.raw("{\"time\":").time(now);
  line.raw(ending == Ending::failed ? ",\"level\":\"warning\"" : ",\"level\":\"info\"");
  line.raw(",\"event\":\"request\"").word(",\"id\":", request.id);
  line.word(",\"dialect\":", request.dialect).word(",\"operation\":", request.operation);
  line.string_if(",\"route\":", request.route).string_if(",\"model\":", request.model);
  line.string_if(",\"client\":", request.client)
      .string_if(",\"caller_request_id\":", request.caller_request_id);
  line.word(",\"trace_id\":", request.trace_id).word(",\"span_id\":", request.span_id);
  if (request.stream) line.raw(",\"stream\":true");
  line.raw(",\"status\":").integer(request.status).word(",\"outcome\":", name_of(ending));
  line.word(",\"reason\":", request.rejected).string_if(",\"note\":", request.note);
  line.raw(",\"ms\":").milliseconds(request.duration);
  if (const auto cost = known_cost(request)) line.raw(",\"cost_usd\":").raw(to_string(*cost));
  line.raw(",\"attempts\":[");
  std::string_view before = "{";
  for (const AttemptRecord& attempt : request.attempts) {
    describe_attempt(line.raw(std::exchange(before, ",{")), attempt);
    line.raw("}");
  }
  line.raw("]");
  if (ending != Ending::first_try) describe_parts(line, batch_tree(request));
  if (!request.failed_items.empty())
    line.raw(fmt::format(",\"failed_items\":[{}]", fmt::join(request.failed_items, ",")));
  return line.raw("}\n").text();
}

std::string capture_line(const RequestRecord& request, std::size_t attempt_index, WallTime now) {
  const AttemptRecord& attempt = request.attempts.at(attempt_index);
  Line line;
  line.raw("{\"version\":").integer(capture_format_version).raw(",\"time\":").time(now);
  line.word(",\"id\":", request.id).string_if(",\"route\":", request.route);
  line.raw(",\"attempt\":").integer(attempt_index + 1).raw(",");
  describe_attempt(line, attempt);
  line.raw(",\"detail\":").any_bytes(attempt.detail).raw(",\"output\":").any_bytes(attempt.output);
  const auto first_failed = std::ranges::find_if(request.attempts, &AttemptRecord::call_failed);
  if (request.copy && &*first_failed == &attempt) describe_copy(line.raw(",\"request\":"), *request.copy);
  return std::string(line.raw("}\n").text());
}

}  // namespace backstop::observe
