#include "schema/healing/heal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backstop/core/json.hpp"
#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "schema/budget.hpp"
#include "schema/healing/latex.hpp"

namespace backstop::schema {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;
constexpr std::string_view json_spaces = " \t\r\n";

// Escapes control characters in strings and drops a comma between a value and a closing bracket.
std::string respelled(std::string_view text) {
  std::string out;
  out.reserve(text.size() + json::padding);
  bool in_string = false;
  char previous = '[';  // the last character that was not white space
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string && static_cast<unsigned char>(c) < 0x20) {
      const std::string quoted = json::quote({&c, 1});
      out.append(quoted, 1, quoted.size() - 2);
      continue;
    }
    if (!in_string && c == ',' && previous != '[' && previous != '{' && previous != ',') {
      const std::size_t next = text.find_first_not_of(json_spaces, at + 1);
      if (next != nowhere && (text[next] == '}' || text[next] == ']')) continue;
    }
    out += c;
    if (in_string && c == '\\' && at + 1 < text.size()) {
      out += text[++at];
    } else if (c == '"') {
      in_string = !in_string;
    }
    if (json_spaces.find(c) == nowhere) previous = c;
  }
  return out;
}

std::optional<std::string> as_json(std::string_view text) {
  json::Document document;
  count_work(200 + 20 * text.size());
  std::string json = respelled(trim(text));
  if (auto escaped = with_latex_escaped(json)) json = std::move(*escaped);
  if (!document.adopt(std::move(json))) return std::nullopt;
  return document.release_text();
}

// Nothing if a block is never closed: all that follows is still thought.
std::optional<std::string_view> after_thinking(std::string_view text) {
  constexpr std::array<std::string_view, 4> tags{"think>", "thinking>", "thought>", "reasoning>"};
  for (text = trim(text); text.starts_with('<'); text = trim(text)) {
    const auto* tag =
        std::ranges::find_if(tags, [&](std::string_view name) { return text.substr(1).starts_with(name); });
    if (tag == tags.end()) break;
    const std::size_t close = text.find(fmt::format("</{}", *tag));
    if (close == nowhere) return std::nullopt;
    text.remove_prefix(close + 2 + tag->size());
  }
  // Some chat templates write the opening tag themselves. A line break shows that this one is not in a
  // string.
  const std::size_t close = text.find("</think>\n");
  if (close != nowhere && text.find_first_of("{[\"`") != 0) text = trim(text.substr(close + 8));
  if (text.find_first_of("{[\"`") != 0 && contains(text.substr(0, text.find_first_of("{[")), "<think"))
    return std::nullopt;
  return text;
}

// Without the tags that some models put around their answer.
std::string_view without_answer_tags(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> tags{
      {{"<answer>", "</answer>"},
       {"<|begin_of_box|>", "<|end_of_box|>"},
       {"<|START_RESPONSE|>", "<|END_RESPONSE|>"}}};
  for (const auto& [open, close] : tags) {
    if (text.starts_with(open) && text.ends_with(close)) {
      return trim(text.substr(open.size(), text.size() - open.size() - close.size()));
    }
  }
  // The channels of gpt-oss, where its server parses none.
  constexpr std::string_view message = "<|message|>";
  const std::size_t start =
      text.starts_with("<|") ? text.find(message, text.find("<|channel|>final")) : nowhere;
  if (start == nowhere) return text;
  text.remove_prefix(start + message.size());
  return trim(text.ends_with("<|return|>") ? text.substr(0, text.rfind("<|")) : text);
}

// Just past the bracket that closes the one at `open`.
std::size_t end_of_brackets(std::string_view text, std::size_t open) {
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t at = open; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      at += c == '\\' ? 1 : 0;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return at + 1;
    }
  }
  return nowhere;
}

// The cues below are English. In any language, a refusal takes one sentence to refuse and another to
// bring in its example, while an answer needs only one.
bool may_refuse_in_another_language(std::string_view prose) {
  constexpr auto english =
      std::to_array<std::string_view>({" the ", "here", " and ", " you", " this ", "again"});
  constexpr auto sentence_ends = std::to_array<std::string_view>({". ", ".\n", "! ", "!\n", "。", "！", "।"});
  const std::string text = to_lower(trim(prose));
  const auto has = [&](std::string_view words) {
    const std::size_t at = text.find(words);
    return at != nowhere && at + words.size() < text.size();
  };
  return std::ranges::any_of(sentence_ends, has) && std::ranges::none_of(english, has);
}

// Whether prose says that there is no answer, or that the value beside it only illustrates one. A wrong
// guess costs a repair turn.
bool disowns_the_value(std::string_view prose) {
  constexpr auto cues = std::to_array<std::string_view>(
      {"sorry",        "apolog",         "unfortunately", "cannot",     "can't",          "can not",
       "could not",    "couldn't",       "unable",        "not able",   "won't",          "will not",
       "don't have",   "do not have",    "no access",     "decline",    "please provide", "please send",
       "please share", "if you provide", "once you",      " example",   "\nexample",      "e.g.",
       "for instance", " sample",        "\nsample",      "template",   "placeholder",    "hypothetical",
       "illustrat",    "would look",     "would be",      "might look", "look like",      "looks like",
       "such as",      "something like", "like this"});
  std::string text = '\n' + to_lower(prose);
  replace_all(text, "\u2019", "'");
  return std::ranges::any_of(cues, [&](std::string_view cue) { return contains(text, cue); });
}

// Reads text line by line, and sorts it into prose and values that stand apart from it.
class AnswerFinder {
 public:
  explicit AnswerFinder(std::string_view text) : rest_(text) {}

  std::optional<std::string> run() && {
    while (!rest_.empty() && !in_doubt_) {
      if (trim(line()).starts_with("```")) {
        read_fence();
      } else if (!rest_.starts_with('{') && !rest_.starts_with('[')) {
        read_prose();
      } else {
        read_brackets();
      }
    }
    // A quoted key in the prose belongs to another value, or to a larger one that was cut off.
    if (in_doubt_ || contains(prose_, "\":") || disowns_the_value(prose_) ||
        may_refuse_in_another_language(prose_)) {
      return std::nullopt;
    }
    return std::move(answer_);
  }

 private:
  std::string_view line() const { return rest_.substr(0, rest_.find('\n')); }

  void read_prose() {
    const std::string_view text = line();
    // A fence may open at the end of a sentence.
    const std::size_t fence = text.find("```");
    const std::size_t length = fence != nowhere ? fence : std::min(text.size() + 1, rest_.size());
    prose_ += rest_.substr(0, length);
    rest_.remove_prefix(length);
  }

  void offer(std::optional<std::string> value) {
    in_doubt_ = in_doubt_ || !value || (answer_ && answer_ != value);
    answer_ = std::move(value);
  }

  void read_fence() {
    rest_.remove_prefix(rest_.find("```") + 3);
    const std::string language = to_lower(rest_.substr(0, rest_.find_first_of(" \t\r\n{[")));
    rest_.remove_prefix(language.size());
    const std::size_t start = std::min(rest_.find_first_not_of(json_spaces), rest_.size());
    const bool is_json = language.empty() || language.starts_with("json");
    const bool bracketed = rest_.substr(start).starts_with('{') || rest_.substr(start).starts_with('[');
    // The value's own strings may hold a fence.
    const std::size_t close = rest_.find("```", is_json && bracketed ? end_of_brackets(rest_, start) : 0);
    const std::string_view inside = rest_.substr(0, close);
    rest_.remove_prefix(close == nowhere ? rest_.size() : close + 3);
    const bool is_all_there_is = prose_.empty() && rest_.empty();
    if (!is_json && !is_all_there_is) return;  // a code sample
    // Without its closing fence, a number may have been cut short.
    offer(close != nowhere || bracketed ? as_json(inside) : std::nullopt);
  }

  void read_brackets() {
    const std::size_t end = end_of_brackets(rest_, 0);
    if (end == nowhere) return offer(std::nullopt);
    const std::string_view span = rest_.substr(0, end);
    rest_.remove_prefix(end);
    const std::string_view inside = trim(span.substr(1, span.size() - 2));
    const bool is_box_or_citation = inside == "x" || inside.find_first_not_of("0123456789") == nowhere;
    if (is_box_or_citation || !trim(line()).empty()) {
      prose_ += span;
      return read_prose();
    }
    const std::string_view before = trim(prose_);
    const std::string_view after = trim(rest_);
    const bool in_code = (!before.empty() && contains("=([{,", before.substr(before.size() - 1))) ||
                         (!after.empty() && contains(")]},;", after.substr(0, 1)));
    offer(in_code ? std::nullopt : as_json(span));
  }

  std::string_view rest_;
  std::string prose_;
  std::optional<std::string> answer_;
  bool in_doubt_ = false;
};

}  // namespace

std::optional<std::string> heal(std::string_view output) {
  if (output.starts_with("\xEF\xBB\xBF")) output.remove_prefix(3);
  const std::optional<std::string_view> answer = after_thinking(output);
  if (!answer) return std::nullopt;
  const std::string_view text = without_answer_tags(*answer);
  if (auto whole = as_json(text)) return whole;
  if (text.starts_with('"')) return std::nullopt;  // a string that is cut off, whatever it holds
  count_work(40 * text.size());
  return AnswerFinder(text).run();
}

}  // namespace backstop::schema
