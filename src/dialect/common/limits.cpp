#include "dialect/common/limits.hpp"

#include <algorithm>

#include "dialect/common/prompt.hpp"

namespace backstop::dialect {
namespace {

bool is_limit_key(std::string_view key) {
  // Every member of every request is asked about.
  if (key.size() < 8 || key == "messages") return false;
  const char first = key.front();
  if (first != 'm' && first != 'M' && first != 'n' && first != 'N' && first != '_') return false;
  return is_any_spelling(key, {"maxtokens", "maxcompletiontokens", "maxoutputtokens", "maxnewtokens",
                               "maxtokenstosample", "npredict", "numpredict"});
}

// Protocol buffers may write a number as a string.
std::optional<std::int64_t> whole_number(json::Value value) {
  return value.is_string() ? parse_integer(value.str()) : value.integer();
}

}  // namespace

std::optional<std::int64_t> largest_limit(json::Value holder, Faults& faults) {
  std::optional<std::int64_t> largest;
  bool lifted = false;
  for (const json::Value member : holder) {
    if (!member || !is_limit_key(member.key())) continue;
    const auto limit = whole_number(member);
    if (!limit) faults.add(concat({"'", member.key(), "' must be a whole number"}));
    lifted |= limit && *limit < 0;  // as llama.cpp reads -1
    largest = std::max(largest, limit);
  }
  return lifted ? std::nullopt : largest;
}

std::optional<std::int64_t> limit_to_send(const RequestView& request, const Changes& changes) {
  if (!changes.max_tokens && !changes.ceiling && !changes.quirks.room_for_output) return std::nullopt;
  const auto wanted = changes.max_tokens ? changes.max_tokens : request.max_tokens;
  if (!wanted) return limit_of(std::nullopt, changes);
  return std::min(
      {*wanted, changes.ceiling.value_or(INT64_MAX), changes.quirks.room_for_output.value_or(INT64_MAX)});
}

void set_limit(json::Value holder, std::string_view key, std::int64_t limit, json::Splice& splice) {
  Faults ignored;
  const bool raises = largest_limit(holder, ignored).value_or(limit) < limit;
  if (!holder[key].exists()) splice.set(holder, key, std::to_string(limit));
  for (const json::Value member : holder) {
    if (!is_limit_key(member.key())) continue;
    const auto own = whole_number(member);
    if (own && *own >= 0 && *own <= limit && !raises) continue;
    if (member || member.key() == key) {
      splice.replace(member, std::to_string(limit));
    } else {
      splice.erase(member);  // a null that repeats a key would lift the limit
    }
  }
}

}  // namespace backstop::dialect
