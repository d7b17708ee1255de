#include "observe/ledger.hpp"

#include "backstop/core/text.hpp"

namespace backstop::observe {
namespace {

// The attempt that was delivered, or else the last one that was made, or else the last.
const AttemptRecord& deciding_attempt(const std::vector<AttemptRecord>& attempts) {
  const AttemptRecord* deciding = &attempts.back();
  for (const AttemptRecord& attempt : attempts) {
    if (attempt.delivered) return attempt;
    if (attempt.was_called()) deciding = &attempt;
  }
  return *deciding;
}

template <class Value>
Value& named(ByName<Value>& values, std::string_view name, bool has_room) {
  const auto found = values.find(name);
  return found != values.end() ? found->second : values[std::string(has_room ? name : Ledger::overflow_name)];
}

}  // namespace

void Ledger::add(const RequestRecord& request, Duration uptime) {
  auto& route = named(routes_, request.route.empty() ? no_name : request.route, routes_.size() < max_routes);
  if (!request.rejected.empty()) ++named(rejections_, request.rejected, true);
  if (request.attempts.empty()) return cell(route, no_name).add_ending(request);

  const AttemptRecord& deciding = deciding_attempt(request.attempts);
  for (const AttemptRecord& attempt : request.attempts) {
    Figures& figures = cell(route, attempt);
    figures.add(request, attempt, ++uptime);  // a tick apart, which keeps their order
    if (&attempt == &deciding) figures.add_ending(request);
  }
}

Ledger& Ledger::operator+=(const Ledger& other) {
  for (const auto& [route, cells] : other.routes_) {
    for (const auto& [target, figures] : cells) routes_[route][target] += figures;
  }
  for (const auto& [reason, count] : other.rejections_) rejections_[reason] += count;
  return *this;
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

Figures Ledger::total() const {
  Figures sum;
  for (const auto& [route, cells] : routes_) sum += sum_of(cells);
  return sum;
}

Figures sum_of(const ByName<Figures>& parts) {
  Figures sum;
  for (const auto& [name, part] : parts) sum += part;
  return sum;
}

}  // namespace backstop::observe
