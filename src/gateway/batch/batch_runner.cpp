#include "gateway/batch/batch_runner.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace backstop::gateway {

BatchRunner::BatchRunner(Shared shared)
    : shared_(std::move(shared)),
      settings_(*shared_.request.chain.split),
      calls_(calls_left()),
      deadline_timer_(shared_.loop),
      advance_timer_(shared_.loop),
      work_(shared_.loop, shared_.owner) {}

void BatchRunner::find_items() {
  batch_ = split::Batch::find(shared_.payload.view, settings_);
  has_looked_ = true;
}

split::CallBudget BatchRunner::calls_left() const {
  return {settings_.calls - static_cast<int>(shared_.recorder.calls()), shared_.request.policies.size() > 1};
}

std::string BatchRunner::obstacle() const {
  if (!batch_) return batch_.error().message;
  if (!calls_left().affords_halves({})) return "too few of its `calls` are left";
  const Duration spent = Clock::now() - shared_.request.start;
  const auto has_no_time = [&](const config::Policy& policy) { return spent >= policy.timeouts.total; };
  return std::ranges::all_of(shared_.request.policies, has_no_time) ? "its time is up" : "";
}

bool BatchRunner::can_split() {
  if (!has_looked_) {
    find_items();
    shared_.request.lease.overdraw(memory_of_items());
  }
  const std::string reason = obstacle();
  if (!reason.empty()) shared_.recorder.record().note = "the batch was not split: " + reason;
  return reason.empty();
}

void BatchRunner::start(std::size_t target, std::span<const AttemptFailure> failures) {
  const Request& request = shared_.request;
  failures_.assign(failures.begin(), failures.end());
  calls_ = calls_left();
  first_target_ = target;
  deadline_ = request.start;
  for (const config::Policy& policy : request.policies)
    deadline_ = std::max(deadline_, request.start + policy.timeouts.total);
  // As for any request, the last third of the time is kept for a fallback.
  const Duration own = request.policies[target].timeouts.total;
  last_halving_ = request.start + (target + 1 < request.policies.size() ? own / 3 * 2 : own);
  deadline_timer_.set(deadline_, shared_.owner, [this] { run_out_of_time(); });
  queue_halves({.first = 0, .count = batch_->size()}, target);
  advance_soon();
}

// They go first, so that the way to an item that needs a fallback is not behind all the others.
void BatchRunner::queue_halves(split::Range items, std::size_t target) {
  const split::Range left{.first = items.first, .count = (items.count + 1) / 2};
  const split::Range right{.first = left.end(), .count = items.count - left.count};
  for (const split::Range half : {right, left})
    waiting_.push_front({.items = half, .first_target = target, .calls = calls_.reserve()});
}

// A part can end while it is being started, which must not start the next from within it.
void BatchRunner::advance_soon() {
  advance_timer_.set(Clock::now(), shared_.owner, [this] { advance(); });
}

void BatchRunner::advance() {
  if (waiting_.empty() && running_.empty()) {
    conclude();
    return;
  }
  if (waiting_.empty() || std::ssize(running_) >= settings_.parallel) return;
  const auto part = std::make_shared<PartRunner>(PartRunner::Shared{.loop = shared_.loop,
                                                                    .owner = shared_.owner.lock(),
                                                                    .request = shared_.request,
                                                                    .whole = shared_.payload,
                                                                    .recorder = shared_.recorder,
                                                                    .batch = *batch_,
                                                                    .listener = *this},
                                                 waiting_.front());
  waiting_.pop_front();
  running_.push_back(part);
  advance_soon();
  part->start(deadline_);
}

bool BatchRunner::can_halve(const PartOrder& part) {
  const Time now = Clock::now();
  // In an outage the items are not to blame, and halving would only multiply the calls.
  if (part.items.count < 2 || now >= last_halving_ || !is_up(shared_.request, part.first_target, now))
    return false;
  if (calls_.affords_halves(part.calls)) return true;
  shared_.recorder.record().note = "the batch was not split further: too few of its `calls` are left";
  return false;
}

bool BatchRunner::spend_call(PartOrder& part, std::size_t target) {
  const bool is_last = target + 1 == shared_.request.policies.size();
  return calls_.spend(part.calls, target > part.first_target || is_last);
}

std::optional<Duration> BatchRunner::usual_silence_limit(const PartOrder& part, std::size_t target) {
  std::optional<Duration> longest;
  for (const auto& [first, other] : answered_) {
    if (other.kept.target != target) continue;
    const auto times_larger =
        static_cast<int>((part.items.count + other.items.count / 2) / other.items.count);
    longest = std::max(longest.value_or(Duration()), other.kept.longest_silence * std::max(times_larger, 1));
  }
  // Items differ, and these are few to judge by.
  constexpr int margin = 4;
  if (!longest) return std::nullopt;
  return std::max<Duration>(*longest * margin, std::chrono::seconds(2));
}

void BatchRunner::on_part_answer(PartRunner& part, PartAnswer answer) {
  const split::Range items = part.order().items;
  answered_.emplace(items.first, AnsweredPart{.items = items, .kept = std::move(answer)});
  retire(part);
}

void BatchRunner::on_part_failure(PartRunner& part, const AttemptFailure& decisive) {
  failed_.push_back(part.order().items);
  decisive_.push_back(decisive);
  retire(part);
}

void BatchRunner::on_part_split(PartRunner& part, std::size_t target) {
  queue_halves(part.order().items, target);
  retire(part);
}

void BatchRunner::retire(PartRunner& part) {
  calls_.release(part.order().calls);
  failures_.insert(failures_.end(), part.failures().begin(), part.failures().end());
  // It is still on the stack, below this call.
  shared_.loop.post([last_hold = part.shared_from_this()] {});
  std::erase(running_, part.shared_from_this());
  advance_soon();
}

void BatchRunner::stop_parts() {
  waiting_.clear();
  while (!running_.empty()) {
    running_.back()->abandon();
    retire(*running_.back());
  }
  advance_timer_.cancel();
  deadline_timer_.cancel();
}

void BatchRunner::abandon() {
  stop_parts();
  work_.cancel();
}

void BatchRunner::on_overload(const Error& error) {
  abandon();
  shared_.listener.on_overload(error);
}

void BatchRunner::run_out_of_time() {
  const bool is_unfinished = !waiting_.empty() || !running_.empty();
  for (const PartOrder& order : waiting_) failed_.push_back(order.items);
  for (const auto& part : running_) failed_.push_back(part->order().items);
  stop_parts();
  if (is_unfinished) {
    const std::string detail =
        "the batch was not finished within " + format_duration(deadline_ - shared_.request.start);
    failures_.push_back({.entry = shared_.recorder.record().attempts.size() - 1,
                         .target = first_target_,
                         .failure = {.kind = FailureKind::timeout, .detail = detail}});
    decisive_.push_back(failures_.back());
  }
  conclude();
}

void BatchRunner::conclude() {
  deadline_timer_.cancel();
  std::size_t bytes = 0;
  for (const auto& [first, part] : answered_) bytes += part.kept.answer.memory();
  work_.run(
      bytes,
      [this] {
        result_ = merge_parts({.request = shared_.request,
                               .payload = shared_.payload,
                               .batch = *batch_,
                               .answered = answered_,
                               .failed = failed_});
      },
      [this] { report(); });
}

void BatchRunner::report() {
  observe::RequestRecord& record = shared_.recorder.record();
  for (const Recorder::Entry entry : result_.delivered) record.attempts[entry].delivered = true;
  if (result_.merged) {
    shared_.listener.on_merged(*result_.merged);
    return;
  }
  if (result_.failure) {
    failures_.push_back(*result_.failure);
    decisive_.push_back(*result_.failure);
    record.note = "the answers to the batch's parts do not make one valid answer";
  }
  record.failed_items = std::move(result_.failed_items);
  std::ranges::sort(failures_, {}, &AttemptFailure::entry);
  shared_.listener.on_batch_failure(decisive_failure(decisive_), failures_, std::move(result_.error_members));
}

}  // namespace backstop::gateway
