#include "observe/figures.hpp"

#include <algorithm>

#include "observe/batch_tree.hpp"

namespace backstop::observe {
namespace {

void operator+=(Figures::CureCount& sum, const Figures::CureCount& part) {
  sum.tried += part.tried;
  sum.worked += part.worked;
}

template <class Count, std::size_t size>
void add_each(std::array<Count, size>& sums, const std::array<Count, size>& parts) {
  for (std::size_t at = 0; at < size; ++at) sums[at] += parts[at];
}

// Why the target gave this attempt no answer. Empty if it gave one, good or bad, or if the request was at
// fault.
std::string_view cause_of_miss(const AttemptRecord& attempt) {
  if (!attempt.failure) {
    const bool was_silent = attempt.cancelled && !attempt.delivered && attempt.cure != Cure::hedge;
    return was_silent ? "no_answer" : "";
  }
  switch (*attempt.failure) {
    case FailureKind::unreachable:
    case FailureKind::unavailable:
    case FailureKind::rate_limited:
    case FailureKind::timeout:
    case FailureKind::auth:
    case FailureKind::quota:
    case FailureKind::not_found:
      return name_of(*attempt.failure);
    default:
      return "";
  }
}

// Without hedging, of the calls in a race only the one that was delivered would have been paid for.
bool lost_a_race(const RequestRecord& request, const AttemptRecord& attempt) {
  if (attempt.cure == Cure::hedge) return true;
  const auto overtook = [&](const AttemptRecord& other) {
    return other.cure == Cure::hedge && other.delivered && other.start >= attempt.start &&
           other.start < attempt.start + attempt.duration;
  };
  return attempt.cancelled && std::ranges::any_of(request.attempts, overtook);
}

void count_parts(const std::vector<PartNode>& parts, Figures::Splits& splits) {
  for (const PartNode& part : parts) {
    ++splits.parts;
    if (part.at_fault) splits.items_at_fault += part.items.item_count;
    count_parts(part.parts, splits);
  }
}

}  // namespace

void Consumption::add(const AttemptRecord& attempt) {
  tokens += attempt.tokens;
  if (attempt.tokens.estimated) estimated_tokens += attempt.tokens.total();
  if (attempt.cost) {
    cost += *attempt.cost;
    ++priced_attempts;
  } else if (attempt.tokens.total() > 0) {
    ++unpriced_attempts;
  }
}

Consumption& Consumption::operator+=(const Consumption& other) {
  tokens += other.tokens;
  estimated_tokens += other.estimated_tokens;
  cost += other.cost;
  priced_attempts += other.priced_attempts;
  unpriced_attempts += other.unpriced_attempts;
  return *this;
}

std::array<std::pair<std::string_view, std::int64_t>, 4> Consumption::token_details() const {
  return {{{"cached_input", tokens.cached_input},
           {"cache_write", tokens.cache_write},
           {"reasoning", tokens.reasoning},
           {"estimated", estimated_tokens}}};
}

void Outage::note_answer(Duration moment) {
  last_answer = moment;
  misses = 0;
}

void Outage::note_miss(Duration moment, std::string_view why) {
  if (misses++ == 0) first_miss = moment;
  last_miss = moment;
  cause = why;
}

// Where an answer in one falls among the misses of the other, only the last of those is known to follow it.
Outage& Outage::operator+=(const Outage& other) {
  last_answer = std::max(last_answer, other.last_answer);
  const Outage own = *this;
  misses = 0;
  for (const Outage* part : {&own, &other}) {
    if (part->misses == 0 || part->last_miss < last_answer) continue;
    const bool whole = part->first_miss > last_answer;
    const Duration first = whole ? part->first_miss : part->last_miss;
    first_miss = misses == 0 ? first : std::min(first_miss, first);
    if (misses == 0 || part->last_miss > last_miss) {
      last_miss = part->last_miss;
      cause = part->cause;
    }
    misses += whole ? part->misses : 1;
  }
  return *this;
}

std::string_view Outage::verdict() const {
  constexpr std::uint64_t misses_to_be_failing = 3;
  const bool ever_answered = last_answer != Duration();
  if (misses == 0) return ever_answered ? "ok" : "unknown";
  return ever_answered && misses < misses_to_be_failing ? "unsteady" : "failing";
}

void Figures::add(const RequestRecord& request, const AttemptRecord& attempt, Duration moment) {
  if (attempt.failure) ++failures[static_cast<std::size_t>(*attempt.failure)];
  waited += attempt.waited;
  if (!attempt.was_called()) return;
  attempt_latency.add(attempt.duration);
  if (attempt.cancelled) ++cancelled;

  // A hedge that lost did not work; any other cancelled attempt says nothing about its cure.
  const bool worked = !attempt.failure && !attempt.cancelled;
  if (attempt.cure != Cure::none && (!attempt.cancelled || attempt.cure == Cure::hedge)) {
    cures[static_cast<std::size_t>(attempt.cure)] += {.tried = 1, .worked = worked};
  }
  if (attempt.healed || attempt.failure == FailureKind::invalid_json)
    healing += {.tried = 1, .worked = worked};

  if (const std::string_view cause = cause_of_miss(attempt); !cause.empty()) {
    outage.note_miss(moment, cause);
  } else if (attempt.status / 100 == 2) {
    outage.note_answer(moment);
  }

  if (attempt.delivered) {
    delivered.add(attempt);
    // Its reply is not read, so what it used is unknown.
    if (request.operation == "pass_through") ++delivered.unpriced_attempts;
  } else {
    discarded.add(attempt);
    if (lost_a_race(request, attempt)) lost_races.add(attempt);
  }
  for (const std::string& path : attempt.schema_paths) schema_paths.add(path);
}

void Figures::add_ending(const RequestRecord& request) {
  const Ending ending = ending_of(request);
  ++endings[static_cast<std::size_t>(ending)];
  if (ending == Ending::rejected) return;
  attempts_of_requests +=
      static_cast<std::uint64_t>(std::ranges::count_if(request.attempts, &AttemptRecord::was_called));
  if (has_outcome(ending)) request_latency.add(request.duration);
  if (ending == Ending::first_try) return;

  if (!is_rescue(ending) && std::ranges::none_of(request.attempts, &AttemptRecord::delivered)) ++unanswered;
  count_parts(batch_tree(request), splits);
  splits.failed_items += request.failed_items.size();
}

Figures& Figures::operator+=(const Figures& other) {
  add_each(endings, other.endings);
  unanswered += other.unanswered;
  attempts_of_requests += other.attempts_of_requests;
  request_latency += other.request_latency;
  splits.parts += other.splits.parts;
  splits.items_at_fault += other.splits.items_at_fault;
  splits.failed_items += other.splits.failed_items;
  attempt_latency += other.attempt_latency;
  cancelled += other.cancelled;
  waited += other.waited;
  delivered += other.delivered;
  discarded += other.discarded;
  lost_races += other.lost_races;
  outage += other.outage;
  add_each(failures, other.failures);
  add_each(cures, other.cures);
  healing += other.healing;
  schema_paths += other.schema_paths;
  return *this;
}

std::vector<std::pair<std::string_view, Figures::CureCount>> Figures::cures_tried() const {
  std::vector<std::pair<std::string_view, CureCount>> tried;
  if (healing.tried > 0) tried.emplace_back("heal", healing);
  for (std::size_t at = 0; at < cure_count; ++at) {
    if (cures[at].tried > 0) tried.emplace_back(name_of(static_cast<Cure>(at)), cures[at]);
  }
  return tried;
}

}  // namespace backstop::observe
