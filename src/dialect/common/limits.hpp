#pragma once

#include <cstdint>
#include <optional>

#include "backstop/core/json_splice.hpp"
#include "backstop/dialect/request.hpp"
#include "dialect/common/reading.hpp"

// The limit on output tokens. Servers disagree on which spelling, and which copy of a repeated key, counts,
// so all of them are read and all are bound.
namespace backstop::dialect {

// The largest in `holder`, or nothing if there is none or one of them lifts the limit.
std::optional<std::int64_t> largest_limit(json::Value holder, Faults& faults);

// The limit that must stand under the dialect's own key, if the attempt has anything to say about that.
std::optional<std::int64_t> limit_to_send(const RequestView& request, const Changes& changes);

// Lowers each limit in `holder` to `limit`, or raises them if it is above all, and sees to it that `key`
// holds one.
void set_limit(json::Value holder, std::string_view key, std::int64_t limit, json::Splice& splice);

}  // namespace backstop::dialect
