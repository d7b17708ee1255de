#include "schema/graph/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "backstop/core/text.hpp"

namespace backstop::schema {
namespace {

constexpr std::string_view ecma_spaces =
    R"(\t-\r \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff)";
constexpr std::string_view ecma_non_spaces =
    R"(\u0000-\u0008\u000e-\u001f!-\u009f\u00a1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e)"
    R"(\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-\u{10ffff})";

// PCRE2 knows general categories by their short names only.
std::string_view short_category(std::string_view name) {
  constexpr std::string_view names =
      " Letter=L Lowercase_Letter=Ll Uppercase_Letter=Lu Titlecase_Letter=Lt Cased_Letter=L& "
      "Modifier_Letter=Lm Other_Letter=Lo Mark=M Nonspacing_Mark=Mn Spacing_Mark=Mc Enclosing_Mark=Me "
      "Number=N Decimal_Number=Nd digit=Nd Letter_Number=Nl Other_Number=No Punctuation=P punct=P "
      "Connector_Punctuation=Pc Dash_Punctuation=Pd Open_Punctuation=Ps Close_Punctuation=Pe "
      "Initial_Punctuation=Pi Final_Punctuation=Pf Other_Punctuation=Po Symbol=S Math_Symbol=Sm "
      "Currency_Symbol=Sc Modifier_Symbol=Sk Other_Symbol=So Separator=Z Space_Separator=Zs "
      "Line_Separator=Zl Paragraph_Separator=Zp Other=C Control=Cc Format=Cf Private_Use=Co Unassigned=Cn ";
  if (name.starts_with("General_Category=") || name.starts_with("gc="))
    name.remove_prefix(name.find('=') + 1);
  const std::size_t at = names.find(fmt::format(" {}=", name));
  if (at == std::string_view::npos) return name;
  const std::string_view rest = names.substr(at + name.size() + 2);
  return rest.substr(0, rest.find(' '));
}

// Respells what PCRE2 would read otherwise than JavaScript. What only Python or Rust knows is left as it is.
class Respelling {
 public:
  // With `short_sets`, the dot and \s keep PCRE2's meaning, which compiles to a fraction of the size.
  Respelling(std::string_view source, bool short_sets) : rest_(source), short_sets_(short_sets) {
    while (!rest_.empty()) {
      if (take("\\")) {
        escape();
      } else if (in_class_) {
        class_character();
      } else {
        character();
      }
    }
  }

  std::string text;
  std::size_t longest_scan = 0;  // how far one item can read before it fails
  bool plain = true;

 private:
  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }
  void copy(std::size_t count) {
    text += rest_.substr(0, count);
    rest_ = rest_.substr(std::min(count, rest_.size()));
  }
  static unsigned number_at(std::string_view digits, int base) {
    unsigned number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    return number;
  }

  void character() {
    if (!short_sets_ && take(".")) {
      text += R"([^\n\r\u2028\u2029])";
      return;
    }
    if (rest_.starts_with("(?") && !rest_.starts_with("(?:")) plain = false;
    if (rest_.starts_with('{')) {
      const std::string_view counts = rest_.substr(1, 12);
      const unsigned least = number_at(counts, 10);
      longest_scan = std::max<std::size_t>(longest_scan, least);
      if (std::max(least, number_at(counts.substr(counts.find(',') + 1), 10)) > 100) plain = false;
    }
    in_class_ = rest_.starts_with('[');
    copy(1);
  }

  void class_character() {
    const std::size_t posix_end = rest_.starts_with("[:") ? rest_.substr(0, 11).find(":]", 2) : 0;
    if (posix_end != 0 && posix_end != std::string_view::npos) {
      plain = false;
      copy(posix_end + 2);
      return;
    }
    const bool hyphen_before_set =
        rest_.size() > 2 && rest_.starts_with("-\\") && contains("dDwWsSpP", rest_.substr(2, 1));
    if (hyphen_before_set || rest_.starts_with('[')) text += '\\';
    in_class_ = !rest_.starts_with(']');
    copy(1);
  }

  void escape() {
    const std::string_view letter = rest_.substr(0, 1);
    if (!letter.empty() && contains("bBkpPAZz123456789", letter)) plain = false;
    if (!short_sets_ && (take("s") || take("S"))) {
      const std::string_view set = letter == "s" ? ecma_spaces : ecma_non_spaces;
      text += in_class_ ? std::string(set) : fmt::format("[{}]", set);
    } else if (take("x{")) {  // Rust's
      plain = false;
      text += "\\u{";
    } else if (rest_.starts_with("U00") && rest_.size() > 8) {  // Python's
      plain = false;
      text += fmt::format("\\u{{{}}}", rest_.substr(1, 8));
      rest_.remove_prefix(9);
    } else if (take("Z")) {  // Python's
      text += "\\z";
    } else if (take("v")) {
      text += R"(\u000b)";
    } else if (const std::size_t end = rest_.substr(0, 64).find('}');
               (rest_.starts_with("p{") || rest_.starts_with("P{")) && end != std::string_view::npos) {
      text += fmt::format("\\{}{{{}}}", letter, short_category(rest_.substr(2, end - 2)));
      rest_.remove_prefix(end + 1);
    } else if (!surrogate_pair()) {
      text += '\\';
      copy(1);
    }
    // In [\w-.] the hyphen is a character, since a set cannot begin a range.
    if (in_class_ && contains("dDwWsSpP", letter) && take("-")) text += "\\-";
  }

  bool surrogate_pair() {
    if (rest_.size() < 11 || rest_[0] != 'u' || rest_.substr(5, 2) != "\\u") return false;
    const unsigned high = number_at(rest_.substr(1, 4), 16) - 0xD800;
    const unsigned low = number_at(rest_.substr(7, 4), 16) - 0xDC00;
    if (high >= 0x400 || low >= 0x400) return false;
    text += fmt::format("\\u{{{:x}}}", 0x10000 + (high << 10U) + low);
    rest_.remove_prefix(11);
    return true;
  }

  std::string_view rest_;
  bool short_sets_;
  bool in_class_ = false;
};

// PCRE2's own match limit starts again at each position and misses plain scanning, so it lets quadratic
// searches through. A callout before every item sees all the work.
struct Meter {
  Budget& budget;
  std::int64_t left;  // one match may not use up what a large value was given for all its parts
  std::size_t step_cost;
  std::size_t position = 0;
  bool interrupted = false;

  static int on_item(pcre2_callout_block* block, void* data) {
    Meter& meter = *static_cast<Meter*>(data);
    const std::size_t now = block->current_position;
    const std::size_t moved = std::max(now, meter.position) - std::min(now, meter.position);
    meter.position = now;
    const std::size_t cost = meter.step_cost + moved;
    meter.left -= static_cast<std::int64_t>(cost);
    try {
      if (meter.budget.spend(cost) && meter.left >= 0) return 0;
    } catch (const Interrupted&) {  // it must not unwind through C
      meter.interrupted = true;
    }
    return PCRE2_ERROR_MATCHLIMIT;
  }
};

struct Matcher {
  static constexpr std::uint32_t heap_limit_kib = 128 * 1024;
  static constexpr std::uint32_t match_limit = 50'000'000;

  Matcher() {
    pcre2_set_heap_limit(context.get(), heap_limit_kib);
    pcre2_set_match_limit(context.get(), match_limit);
  }
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data{pcre2_match_data_create(1, nullptr),
                                                                      pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Result<Pattern> Pattern::compile(std::string_view source) {
  Respelling respelled(source, false);
  const std::unique_ptr<pcre2_compile_context, void (*)(pcre2_compile_context*)> context(
      pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_compile_extra_options(context.get(), PCRE2_EXTRA_ALT_BSUX | PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
  constexpr std::uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALLOW_EMPTY_CLASS |
                                    PCRE2_MATCH_UNSET_BACKREF | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
  int error = 0;
  PCRE2_SIZE offset = 0;
  const auto compile_respelled = [&] {
    return pcre2_compile(reinterpret_cast<PCRE2_SPTR>(respelled.text.data()), respelled.text.size(), options,
                         &error, &offset, context.get());
  };
  pcre2_code* code = compile_respelled();
  // A counted group, as in (\S+\s*){1,500}, is compiled once for each count.
  if (code == nullptr && error == PCRE2_ERROR_PATTERN_TOO_LARGE) {
    respelled = Respelling(source, true);
    code = compile_respelled();
  }
  if (code == nullptr) {
    std::array<PCRE2_UCHAR, 160> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    return Error{reinterpret_cast<const char*>(message.data())};
  }
  std::size_t frame_size = 0;
  pcre2_pattern_info(code, PCRE2_INFO_FRAMESIZE, &frame_size);
  Pattern pattern;
  pattern.source_ = source;
  pattern.code_ = {code, pcre2_code_free};
  pattern.step_cost_ = 12 + frame_size / 16 + respelled.longest_scan / 4;
  pattern.plain_ = respelled.plain;
  return pattern;
}

bool Pattern::found_in(std::string_view text, Budget& budget) const {
  if (!budget.spend(Budget::subschema_cost + text.size())) return false;
  thread_local Matcher matcher;
  Meter meter{budget, Budget::for_one_match(text), step_cost_};
  pcre2_set_callout(matcher.context.get(), Meter::on_item, &meter);
  const int found =
      pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()), text.size(), 0,
                  PCRE2_NO_UTF_CHECK, matcher.data.get(), matcher.context.get());
  if (found < PCRE2_ERROR_NOMATCH) budget.exhaust();
  // The match data keeps the backtracking memory of its largest match.
  if (text.size() > 4096 || budget.exhausted()) matcher = Matcher();
  if (meter.interrupted) throw Interrupted();
  return found >= 0;
}

std::size_t Pattern::bytes() const {
  std::size_t size = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_SIZE, &size);
  return size;
}

}  // namespace backstop::schema
