#pragma once

#include <string_view>
#include <vector>

#include "backstop/dialect/enum_set.hpp"

namespace backstop::dialect {

// A part of a request that a model may refuse, and that the request can do without.
enum class Setting {
  temperature,
  top_p,
  top_k,
  seed,
  stop,
  reasoning,
  penalties,
  some_stops,      // those beyond Quirks::most_stops, and blank ones where they are refused
  forced_tool,     // asked for in words instead
  strict_tools,    // arguments are validated all the same
  parallel_calls,  // the flag that allows or forbids them
  cache_marks,
  hints,  // fields that matter to one host, such as `user` and `store`
};
using Settings = EnumSet<Setting>;

enum class Mend {
  builtin_tools_left_out,
  names_changed,
  history_mended,
  limit_lowered,
  safety_settings_left_out,
  grammar_in_words
};

// How a request as sent differs from the caller's in ways that could show in the answer.
struct Adjustments {
  Settings left_out;
  EnumSet<Mend> mends;

  // Fixed phrases such as "temperature left out", which hold nothing of the request and may be logged.
  std::vector<std::string_view> phrases() const;
};

struct Changes;
struct RequestView;

// Notes what a translation of `request` cannot have enforced.
void note_untranslated(const RequestView& request, const Changes& changes);

}  // namespace backstop::dialect
