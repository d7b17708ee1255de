#include "observe/lines.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "observe/figures.hpp"

namespace backstop::observe {
namespace {

constexpr std::size_t max_name_characters = 200;
constexpr std::size_t max_note_characters = 500;
constexpr std::size_t max_paths_per_attempt = 8;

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

// A line is written for every request, so its fixed parts are copied in whole rather than quoted key by key.
class Line {
 public:
  void clear() { size_ = 0; }
  std::string_view text() const { return {buffer_.data(), size_}; }

  Line& raw(std::string_view json) {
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
  Line& integer(std::int64_t number) {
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
  char* room_for(std::size_t bytes) {
    if (buffer_.size() - size_ < bytes) buffer_.resize(2 * (size_ + bytes));
    return buffer_.data() + size_;
  }

  std::string buffer_;
  std::size_t size_ = 0;
  WallTime second_;
  std::string second_text_;
};

// Leaves the object open.
void describe_attempt(Line& line, const AttemptRecord& attempt) {
  line.raw("\"target\":").string(attempt.target);
  if (attempt.cure != Cure::none) line.raw(",\"cure\":").string(name_of(attempt.cure));
  if (attempt.failure) {
    line.raw(",\"kind\":").string(name_of(*attempt.failure));
    line.raw(",\"class\":").string(name_of(class_of(*attempt.failure)));
  }
  if (attempt.status != 0) line.raw(",\"status\":").integer(attempt.status);
  line.raw(",\"start_ms\":").milliseconds(attempt.start).raw(",\"ms\":").milliseconds(attempt.duration);
  line.raw(",\"input_tokens\":").integer(attempt.input_tokens);
  line.raw(",\"output_tokens\":").integer(attempt.output_tokens);
  if (attempt.delivered) line.raw(",\"delivered\":true");
  if (attempt.healed) line.raw(",\"healed\":true");
  if (attempt.cancelled) line.raw(",\"cancelled\":true");
  line.string_if(",\"note\":", attempt.note);
  if (attempt.schema_paths.empty()) return;
  std::string_view before = ",\"schema_paths\":[";
  for (const std::string& path : attempt.schema_paths) line.raw(std::exchange(before, ",")).string(path);
  line.raw("]");
}

}  // namespace

void tidy(RequestRecord& request) {
  tidy_text(request.model, max_name_characters);
  tidy_text(request.trace_id, max_name_characters);
  for (AttemptRecord& attempt : request.attempts) {
    tidy_text(attempt.target, max_name_characters);
    tidy_text(attempt.note, max_note_characters);
    auto& paths = attempt.schema_paths;
    if (paths.empty()) continue;
    for (std::string& path : paths) tidy_text(path, max_name_characters);
    // A thousand bad rows of one array are one fault of one answer.
    std::ranges::sort(paths);
    paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
    paths.resize(std::min(paths.size(), max_paths_per_attempt));
  }
}

std::string_view request_line(const RequestRecord& request, WallTime now) {
  thread_local Line line;
  line.clear();
  const Ending ending = ending_of(request);
  line.raw("{\"time\":").time(now);
  line.raw(ending == ending_of(Outcome::failed) ? ",\"level\":\"warning\"" : ",\"level\":\"info\"");
  line.raw(",\"event\":\"request\",\"id\":").string(request.id);
  line.string_if(",\"dialect\":", request.dialect).string_if(",\"operation\":", request.operation);
  line.string_if(",\"route\":", request.route).string_if(",\"model\":", request.model);
  line.string_if(",\"client\":", request.client).string_if(",\"trace_id\":", request.trace_id);
  if (request.stream) line.raw(",\"stream\":true");
  line.raw(",\"status\":").integer(request.status).raw(",\"outcome\":").string(name_of(ending));
  line.string_if(",\"reason\":", request.rejected).raw(",\"ms\":").milliseconds(request.duration);
  line.raw(",\"attempts\":[");
  std::string_view before = "{";
  for (const AttemptRecord& attempt : request.attempts) {
    describe_attempt(line.raw(std::exchange(before, ",{")), attempt);
    line.raw("}");
  }
  return line.raw("]}\n").text();
}

std::string event_line(Observer::Level level, std::string_view name, std::string_view message) {
  static constexpr std::array<std::string_view, 3> levels{"info", "warning", "error"};
  Line line;
  line.raw("{\"time\":").time(std::chrono::system_clock::now());
  line.raw(",\"level\":").string(levels.at(static_cast<std::size_t>(level))).raw(",\"event\":").string(name);
  line.raw(",\"message\":").string(excerpt(message, message.size()));
  return std::string(line.raw("}\n").text());
}

std::string capture_line(const RequestRecord& request, std::size_t attempt_index, WallTime now) {
  const AttemptRecord& attempt = request.attempts.at(attempt_index);
  Line line;
  line.raw("{\"time\":").time(now).raw(",\"id\":").string(request.id).string_if(",\"route\":", request.route);
  line.raw(",\"attempt\":").integer(static_cast<std::int64_t>(attempt_index) + 1).raw(",");
  describe_attempt(line, attempt);
  line.raw(",\"detail\":").string(excerpt(attempt.detail, attempt.detail.size()));
  line.raw(",\"output\":").string(excerpt(attempt.output, attempt.output.size()));
  return std::string(line.raw("}\n").text());
}

}  // namespace backstop::observe
