#pragma once

#include <set>
#include <span>

#include "backstop/config/split.hpp"
#include "backstop/core/json.hpp"
#include "backstop/dialect/reply.hpp"

// From the answers to a batch's parts, given in the order of their items, to one answer.
namespace backstop::split {

// A field without a rule is kept if it is the same in every answer. Otherwise:
enum class Disagreement { leave_out, fail };

Result<std::string> merge(std::span<const json::Value> answers, const config::Split& settings,
                          Disagreement disagreement);

// The positions of the answers that hold a result whose `key` another result has too.
std::set<std::size_t> answers_with_repeated_keys(std::span<const json::Value> answers,
                                                 const config::Split& settings);

void add_usage(dialect::Usage& sum, const dialect::Usage& part);

}  // namespace backstop::split
