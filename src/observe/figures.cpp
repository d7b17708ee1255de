#include "observe/figures.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::observe {
namespace {

constexpr int hung_up_status = 499;
constexpr std::size_t max_tracked_paths = 64;
constexpr std::size_t max_shown_paths = 10;
constexpr std::uint64_t fewest_violations_to_blame = 3;

bool was_called(const AttemptRecord& attempt) { return attempt.failure != FailureKind::skipped; }

// Providers report these, so they can be anything.
std::uint64_t token_count(std::int64_t reported) {
  return static_cast<std::uint64_t>(std::clamp<std::int64_t>(reported, 0, INT32_MAX));
}

// The attempt that was delivered, or else the last one that was made, or else the last.
const AttemptRecord& deciding_attempt(const std::vector<AttemptRecord>& attempts) {
  const AttemptRecord* deciding = &attempts.back();
  for (const AttemptRecord& attempt : attempts) {
    if (attempt.delivered) return attempt;
    if (was_called(attempt)) deciding = &attempt;
  }
  return *deciding;
}

template <class Value>
Value& named(ByName<Value>& values, std::string_view name, bool has_room) {
  const auto found = values.find(name);
  return found != values.end() ? found->second : values[std::string(has_room ? name : Ledger::overflow_name)];
}

void operator+=(Figures::CureCount& sum, const Figures::CureCount& part) {
  sum.tried += part.tried;
  sum.worked += part.worked;
}

void operator+=(Figures::Tokens& sum, const Figures::Tokens& part) {
  sum.input += part.input;
  sum.output += part.output;
}

template <class Count, std::size_t size>
void add_each(std::array<Count, size>& sums, const std::array<Count, size>& parts) {
  for (std::size_t at = 0; at < size; ++at) sums[at] += parts[at];
}

}  // namespace

Ending ending_of(const RequestRecord& request) {
  if (request.status == hung_up_status) return Ending::abandoned;
  return request.rejected.empty() ? ending_of(request.outcome) : Ending::rejected;
}

std::string_view name_of(Ending ending) {
  if (ending == Ending::abandoned) return "abandoned";
  return ending == Ending::rejected ? "rejected" : name_of(static_cast<Outcome>(ending));
}

// The Space-Saving algorithm: a frequent path gets in and stays, however many rare ones came before it.
void PathCounts::add(std::string_view path, std::uint64_t count) {
  total_ += count;
  if (const auto known = std::ranges::find(entries_, path, &Entry::path); known != entries_.end()) {
    known->count += count;
  } else if (entries_.size() < max_tracked_paths) {
    entries_.push_back({std::string(path), count});
  } else {
    const auto weight = [](const Entry& entry) { return entry.count + entry.inherited; };
    Entry& lightest = *std::ranges::min_element(entries_, {}, weight);
    lightest = {std::string(path), count, weight(lightest)};
  }
}

PathCounts& PathCounts::operator+=(const PathCounts& other) {
  const std::uint64_t total = total_ + other.total_;
  for (const Entry& entry : other.entries_) add(entry.path, entry.count);
  total_ = total;
  return *this;
}

std::vector<PathCounts::Entry> PathCounts::top() const {
  std::vector<Entry> sorted = entries_;
  std::ranges::sort(sorted, [](const Entry& a, const Entry& b) {
    return std::tie(b.count, a.path) < std::tie(a.count, b.path);
  });
  sorted.resize(std::min(sorted.size(), max_shown_paths));
  return sorted;
}

std::optional<PathCounts::Entry> PathCounts::dominant() const {
  for (const Entry& entry : entries_) {
    if (entry.count >= fewest_violations_to_blame && 2 * entry.count > total_) return entry;
  }
  return std::nullopt;
}

void Figures::add(const AttemptRecord& attempt) {
  if (attempt.failure) ++failures[static_cast<std::size_t>(*attempt.failure)];
  if (!was_called(attempt)) return;
  attempt_latency.add(attempt.duration);
  if (attempt.cancelled) ++cancelled;

  // A hedge that lost did not work; any other cancelled attempt says nothing about its cure.
  const bool worked = !attempt.failure && !attempt.cancelled;
  if (attempt.cure != Cure::none && (!attempt.cancelled || attempt.cure == Cure::hedge)) {
    cures[static_cast<std::size_t>(attempt.cure)] += {.tried = 1, .worked = worked};
  }
  if (attempt.healed || attempt.failure == FailureKind::invalid_json)
    healing += {.tried = 1, .worked = worked};

  (attempt.delivered ? delivered : discarded) +=
      {.input = token_count(attempt.input_tokens), .output = token_count(attempt.output_tokens)};
  for (const std::string& path : attempt.schema_paths) schema_paths.add(path);
}

void Figures::add_ending(const RequestRecord& request) {
  const auto ending = static_cast<std::size_t>(ending_of(request));
  ++endings[ending];
  if (ending >= outcome_count) return;
  attempts_of_requests += static_cast<std::uint64_t>(std::ranges::count_if(request.attempts, was_called));
  request_latency.add(request.duration);
}

Figures& Figures::operator+=(const Figures& other) {
  add_each(endings, other.endings);
  attempts_of_requests += other.attempts_of_requests;
  request_latency += other.request_latency;
  attempt_latency += other.attempt_latency;
  cancelled += other.cancelled;
  add_each(failures, other.failures);
  add_each(cures, other.cures);
  healing += other.healing;
  delivered += other.delivered;
  discarded += other.discarded;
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

void Ledger::add(const RequestRecord& request) {
  auto& route = named(routes_, request.route.empty() ? no_name : request.route, routes_.size() < max_routes);
  if (!request.rejected.empty()) ++named(rejections_, request.rejected, true);
  if (request.attempts.empty()) return cell(route, no_name).add_ending(request);

  const AttemptRecord& deciding = deciding_attempt(request.attempts);
  for (const AttemptRecord& attempt : request.attempts) {
    Figures& figures = cell(route, attempt);
    figures.add(attempt);
    if (&attempt == &deciding) figures.add_ending(request);
  }
}

Figures& Ledger::cell(ByName<Figures>& route, std::string_view target) {
  const std::size_t before = route.size();
  Figures& figures = named(route, target, cells_ < max_cells);
  cells_ += route.size() - before;
  return figures;
}

Figures& Ledger::cell(ByName<Figures>& route, const AttemptRecord& attempt) {
  if (const auto known = route.find(attempt.target); known != route.end()) return known->second;
  const std::string_view configured = attempt.configured_target;
  if (!configured.empty() && !contains(configured, "*")) return cell(route, configured);

  // The caller chose this model. The first few get a name of their own, but a mistyped one takes no place.
  const bool doubtful =
      attempt.failure == FailureKind::not_found || attempt.failure == FailureKind::bad_request;
  if (doubtful || chosen_models_ == max_chosen_models) {
    return cell(route, configured.empty() ? overflow_name : configured);
  }
  ++chosen_models_;
  return cell(route, attempt.target);
}

ByName<Figures> Ledger::targets() const {
  ByName<Figures> sums;
  for (const auto& [route, cells] : routes_) {
    for (const auto& [target, figures] : cells) {
      if (target != no_name) sums[target] += figures;
    }
  }
  return sums;
}

Figures sum_of(const ByName<Figures>& parts) {
  Figures sum;
  for (const auto& [name, part] : parts) sum += part;
  return sum;
}

}  // namespace backstop::observe
