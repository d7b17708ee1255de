#include "backstop/inspect/loop_detector.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "backstop/core/text.hpp"
#include "inspect/loop_position.hpp"
#include "inspect/loop_repetition.hpp"
#include "inspect/loop_staleness.hpp"

// Text is only copied as it arrives, and looked at each time its total length reaches a multiple of a fixed
// step. That keeps the cost per event low, and the verdict the same however the text was cut up.
namespace backstop::inspect {
namespace {

constexpr std::size_t look_every = 512;
constexpr std::size_t kept_bytes = loop_window + 3 * look_every;
constexpr std::size_t opening_bytes = 2048;

constexpr std::size_t stale_characters_to_cut = 12000;
// At a limit, an eighth of the output must be stale, within these bounds.
constexpr std::size_t least_stale_bytes = 1200;
constexpr std::size_t enough_stale_bytes = 4000;
constexpr std::size_t longest_preamble = 120;  // characters before rows that were asked for

// A run counts once it is this long and holds this many copies.
struct Evidence {
  std::size_t characters;
  std::size_t copies;
};
using EitherEvidence = std::array<Evidence, 2>;

struct RunRule {
  std::string_view name;
  EitherEvidence to_cut;
  EitherEvidence at_limit;
};

// A year of daily values is the longest run of equal items that output often has good reason for.
constexpr std::size_t over_a_year = 400;

constexpr RunRule words_rule{"a phrase", {{{3400, 5}, {2000, 500}}}, {{{1000, 3}, {300, 8}}}};
constexpr RunRule drawing_rule{"punctuation or space", {{{9000, 5}, {2000, 300}}}, {{{2000, 8}, {500, 50}}}};
constexpr RunRule values_rule{"a value", {{{9000, 5}, {9000, 5}}}, {{{5000, 5}, {800, over_a_year}}}};
constexpr RunRule free_strings_rule{"a string", {{{9000, 5}, {3000, over_a_year}}}, words_rule.at_limit};
constexpr RunRule records_rule{"a row", {{{9000, 5}, {9000, 5}}}, {{{3000, 4}, {1500, 10}}}};
constexpr RunRule filler_rule{"space or digits in JSON", {{{1000, 8}, {1000, 8}}}, {{{200, 8}, {200, 8}}}};
constexpr RunRule forbidden_rule{
    "more than the schema allows", {{{1000, 3}, {500, 8}}}, {{{500, 3}, {100, 8}}}};

// The stretch at the end of the output that repeats exactly.
struct ExactRun {
  std::size_t period = 0;
  std::size_t bytes = 0;
  std::size_t characters = 0;

  std::size_t copies() const { return bytes / period; }
  // Whether it explains `stale_bytes` of stale text, so that the rule for what it repeats has the last word.
  bool has_own_rule(std::size_t stale_bytes) const { return 2 * bytes >= stale_bytes && copies() >= 8; }
  bool meets(const EitherEvidence& either) const {
    return std::ranges::any_of(either, [this](const Evidence& evidence) {
      return characters >= evidence.characters && copies() >= evidence.copies;
    });
  }
};

// `run` was the run before the last `added` bytes of `text`. Following it lets it outgrow the window.
std::optional<ExactRun> continued(const ExactRun& run, std::string_view text, std::size_t added) {
  const std::size_t at = text.size() - added;
  if (run.period == 0 || text.substr(at) != text.substr(at - run.period, added)) return std::nullopt;
  return ExactRun{run.period, run.bytes + added, run.characters + count_characters(text.substr(at))};
}

ExactRun find_run(std::string_view text) {
  const PeriodicTail tail = longest_periodic_tail(text);
  return {tail.period, tail.bytes, count_characters(text.substr(text.size() - tail.bytes))};
}

// The content of a JSON string as it will be read, near enough to see its lines and quotes.
std::string loosely_unescaped(std::string_view content) {
  std::string text(content);
  replace_all(text, "\\n", "\n");
  replace_all(text, "\\t", "\t");
  replace_all(text, "\\\"", "\"");
  return text;
}

const RunRule& rule_for(Matter matter) {
  constexpr std::array rules{&words_rule, &drawing_rule, &values_rule, &records_rule};
  return *rules.at(static_cast<std::size_t>(matter));
}

Loop::Prospect prospect_under(const RunRule& rule) {
  if (&rule == &filler_rule) return Loop::Prospect::endless;
  return &rule == &forbidden_rule ? Loop::Prospect::invalid : Loop::Prospect::may_end;
}

// The output at one moment, and what the request says about that place.
struct OutputView {
  std::string_view opening;
  std::string_view text;  // its end
  std::size_t total;
  const JsonPosition& position;
  const LoopHints& hints;

  // Nothing if the schema asks for the run.
  const RunRule* rule_of(const ExactRun& run, bool at_limit) const {
    // Two copies show every join between them, and a short unit needs more to be recognised.
    std::size_t sample_size = std::min({std::max<std::size_t>(2 * run.period, 64), run.bytes, text.size()});
    // The second half of an escape would pass for a letter.
    if (sample_size < text.size() && text[text.size() - sample_size - 1] == '\\') ++sample_size;
    const std::string_view sample = text.substr(text.size() - sample_size);
    const std::size_t first_copy_end = total - run.bytes + run.period;

    if (position.in_string() && position.string_start() <= first_copy_end) {
      const SizeVerdict size = position.judge_string(hints.schema);
      if (size.too_long) return &forbidden_rule;
      return size.too_short ? nullptr : &rule_for(matter_of(loosely_unescaped(sample)));
    }
    const bool blank = trim(sample).empty();
    const bool digits = sample.find_first_not_of("0123456789") == std::string_view::npos;
    if ((blank && position.is_json()) || (digits && position.in_structure())) return &filler_rule;

    const auto size =
        contains(sample, ",") ? position.judge_array(hints.schema, first_copy_end) : std::nullopt;
    if (!size) return &rule_for(matter_of(sample));
    if (size->too_long || size->unique_items) return &forbidden_rule;
    if (size->too_short || (size->within_most && !at_limit)) return nullptr;
    if (size->free_strings) return &free_strings_rule;
    return contains(sample, "{") && contains(sample, ":") ? &records_rule : &values_rule;
  }

  std::optional<Loop> exact_loop(const ExactRun& run, bool at_limit) const {
    // No rule takes less evidence than this one.
    if (run.period == 0 || !run.meets(at_limit ? forbidden_rule.at_limit : forbidden_rule.to_cut)) {
      return std::nullopt;
    }
    const RunRule* rule = rule_of(run, at_limit);
    if (rule == nullptr || !run.meets(at_limit ? rule->at_limit : rule->to_cut)) return std::nullopt;
    return Loop{.prospect = prospect_under(*rule),
                .characters = run.characters,
                .description = fmt::format("{} repeated {} times over {} characters", rule->name,
                                           run.copies(), run.characters)};
  }

  // White space and the digits of a number can run on in no fixed pattern.
  std::optional<Loop> endless_filler(bool at_limit) const {
    const auto tail_of = [this](std::string_view set) {
      return text.size() - 1 - text.find_last_not_of(set);
    };
    if (position.in_string()) return std::nullopt;
    constexpr std::size_t beyond_reason = 3400;
    if (const std::size_t digits = position.in_structure() ? tail_of("0123456789") : 0;
        digits >= beyond_reason) {
      return Loop{
          .prospect = Loop::Prospect::endless, .characters = digits, .description = "a number without end"};
    }
    const std::size_t space = tail_of(" \t\r\n");
    if (space < (at_limit || position.is_json() ? 1000 : beyond_reason)) return std::nullopt;
    return Loop{.prospect = position.is_json() ? Loop::Prospect::endless : Loop::Prospect::may_end,
                .characters = space,
                .description = "white space without end"};
  }

  // Items of JSON that differ only a little are good output, until there are more than the schema allows.
  bool stale_past_bound(std::size_t bytes, bool at_limit) const {
    if (!hints.schema || total <= bytes) return false;
    const auto array = position.judge_array(hints.schema, total - bytes);
    // A string that is merely too long is not cut: if it ends, it gets a repair turn.
    const bool too_long =
        (array && array->too_long) || (at_limit && position.judge_string(hints.schema).too_long);
    return too_long && measure_staleness({}, text).bytes >= bytes;
  }

  // Whether the last `bytes` are a loop that is not exact. In JSON, only the open string can be.
  bool is_stale(std::size_t bytes, bool at_limit) const {
    if (!position.is_json()) {
      return goes_in_circles(opening, text, bytes) || (at_limit && ran_dry(bytes));
    }
    const std::size_t size =
        position.in_string() ? std::min(total - position.string_start(), text.size()) : 0;
    if (size < bytes || position.judge_string(hints.schema).too_short) return false;
    return goes_in_circles(loosely_unescaped(opening), loosely_unescaped(last_bytes(text, size)), bytes);
  }

  // Stale prose, which good output has no use for.
  bool goes_in_circles(std::string_view start, std::string_view end, std::size_t bytes) const {
    const std::string_view sample = last_bytes(end, least_stale_bytes);
    // Lines with numbers in them may be a log or a report, but nobody asks for those in reasoning.
    const bool reasoning = hints.channel == LoopHints::Channel::reasoning;
    if ((!reasoning && has_lines_with_numbers(sample)) || !is_prose(sample)) return false;
    const Staleness stale = measure_staleness(start, end);
    if (stale.bytes < bytes) return false;
    if (reasoning || stale.other_opening > longest_preamble) return true;
    // Numbered sentences in no fixed order are verdicts on a batch.
    const std::string unnumbered = without_list_numbers(end);
    return unnumbered.size() == end.size() || longest_periodic_tail(unnumbered).bytes >= bytes;
  }

  // Logs, lists and generated code are stale too, so they count only where the output began as something
  // else. The rows of a table never do.
  bool ran_dry(std::size_t bytes) const {
    const Staleness stale = measure_staleness(opening, text);
    return stale.bytes >= bytes && stale.other_opening > longest_preamble &&
           matter_of(last_bytes(text, least_stale_bytes)) != Matter::records;
  }
};

Loop loop_past_bound() {
  return {.prospect = Loop::Prospect::invalid,
          .description = "similar items repeated past the size that the schema allows"};
}

Loop stale_loop(std::size_t characters) {
  return {
      .counts = true, .characters = characters, .description = "the same text repeated with small changes"};
}

}  // namespace

struct LoopDetector::State {
  explicit State(LoopHints given) : hints(given), position(given.channel == LoopHints::Channel::json) {}

  std::string_view window() const {
    return std::string_view(recent).substr(recent.size() - std::min(recent.size(), loop_window));
  }

  OutputView view(std::string_view text, const JsonPosition& at) const {
    const std::string_view opening = saved_opening.empty() ? recent : saved_opening;
    return {.opening = opening.substr(0, opening_bytes),
            .text = text,
            .total = total,
            .position = at,
            .hints = hints};
  }

  // Grows in three steps, so that a short answer takes little and a long one no more than it needs.
  void keep(std::string_view piece) {
    if (recent.size() + piece.size() > kept_bytes) {
      if (saved_opening.empty()) saved_opening = recent.substr(0, opening_bytes);
      recent.erase(0, recent.size() - loop_window);
    }
    if (const std::size_t needed = recent.size() + piece.size(); needed > recent.capacity()) {
      constexpr std::array capacities{look_every, 4 * look_every, kept_bytes};
      recent.reserve(*std::ranges::lower_bound(capacities, needed));
    }
    recent += piece;
    total += piece.size();
  }

  void look() {
    const std::string_view text = window();
    position.advance(text.substr(text.size() - look_every));
    if (const auto longer = continued(run, text, look_every)) {
      run = *longer;
    } else {
      run = tail_recurs(text, look_every / 2) ? find_run(text) : ExactRun{};
    }
    const OutputView now = view(text, position);
    if (total % loop_window == 0) {
      const bool is_exact = run.bytes >= loop_window || run.has_own_rule(loop_window / 2);
      const bool stale = !is_exact && may_be_stale(text) && now.is_stale(loop_window / 2, false);
      stale_characters = stale ? stale_characters + count_characters(text) : 0;
      past_bound = now.stale_past_bound(least_stale_bytes, false);
    }
    loop = now.exact_loop(run, false);
    if (!loop) loop = now.endless_filler(false);
    if (!loop && past_bound) loop = loop_past_bound();
    if (!loop && stale_characters >= stale_characters_to_cut) loop = stale_loop(stale_characters);
  }

  std::optional<Loop> loop_at_limit() const {
    std::string_view text = window();
    const std::size_t unseen = total % look_every;
    JsonPosition end = position;
    end.advance(text.substr(text.size() - unseen));

    // A limit that falls inside a character leaves a replacement for it.
    constexpr std::string_view replacement = "\xEF\xBF\xBD";
    if (text.ends_with(replacement)) text.remove_suffix(replacement.size());
    const OutputView now = view(text, end);
    const ExactRun found = find_run(text);
    const ExactRun followed = continued(run, window(), unseen).value_or(found);
    const ExactRun& last_run = followed.bytes > loop_window ? followed : found;
    if (auto exact = now.exact_loop(last_run, true)) return exact;
    if (auto filler = now.endless_filler(true)) return filler;
    if (now.stale_past_bound(least_stale_bytes / 2, true)) return loop_past_bound();
    const std::size_t evidence = std::clamp(total / 8, least_stale_bytes, enough_stale_bytes);
    if (!last_run.has_own_rule(evidence) && now.is_stale(evidence, true)) return stale_loop(stale_characters);
    return loop;
  }

  LoopHints hints;
  std::string recent;
  std::string saved_opening;  // once `recent` has lost it
  std::size_t total = 0;

  // As of the last look.
  JsonPosition position;
  ExactRun run;
  std::size_t stale_characters = 0;
  bool past_bound = false;
  std::optional<Loop> loop;
};

LoopDetector::LoopDetector(LoopHints hints) : state_(std::make_unique<State>(hints)) {}
LoopDetector::LoopDetector(LoopDetector&&) noexcept = default;
LoopDetector& LoopDetector::operator=(LoopDetector&&) noexcept = default;
LoopDetector::~LoopDetector() = default;

void LoopDetector::feed(std::string_view text) {
  State& state = *state_;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, look_every - state.total % look_every);
    state.keep(piece);
    if (state.total % look_every == 0) state.look();
    text.remove_prefix(piece.size());
  }
}

const std::optional<Loop>& LoopDetector::loop() const { return state_->loop; }

std::optional<Loop> LoopDetector::loop_at_limit() const { return state_->loop_at_limit(); }

}  // namespace backstop::inspect
