#include "gateway/attempt.hpp"

#include <fmt/format.h>

#include "gateway/provider_headers.hpp"

namespace backstop::gateway {
namespace {

constexpr std::size_t largest_error_body = 1024 * 1024;
constexpr int most_continuations = 64;

}  // namespace

Attempt::Attempt(Surroundings around, std::shared_ptr<Leg> leg, Plan plan, policy::Deadlines deadlines,
                 Time now)
    : around_(around),
      leg_(std::move(leg)),
      plan_(std::move(plan)),
      deadlines_(deadlines),
      watchdog_(around.loop),
      started_(now),
      last_progress_(now),
      delivery_({.native = leg_->native(), .live = plan_.live}, around.job.dialect(), plan_.expectation,
                *this),
      reader_({leg_->dialect(), leg_->native() && !around.job.request.stream,
               around.job.setup().settings.limits.event},
              plan_.expectation, delivery_.sink()) {}

void Attempt::start(const std::shared_ptr<void>& keeper) {
  self_ = std::shared_ptr<net::CallListener>(keeper, this);
  watchdog_.on_expiry(keeper, [this] { on_time_up(); });
  set_watchdog();
  if (leg_->provider().ready(around_.loop)) {
    send();
    return;
  }
  leg_->provider().when_ready(around_.loop, [this, self = self_](std::optional<Failure> failure) {
    const auto alive = self.lock();
    if (!alive || !running_) return;
    if (!failure) {
      send();
      return;
    }
    failure->never_sent = true;
    fail(std::move(*failure), "no credentials could be obtained");
  });
}

void Attempt::send() {
  const std::size_t size = around_.job.document.text().size();
  // What a socket does not take of a loan is copied on the loop's thread, which is too slow for a huge body.
  const bool may_borrow = size < net::Loop::most_bytes_inline;
  around_.loop.work_on(
      size, self_, [this, may_borrow] { written_ = leg_->body_for(plan_, may_borrow); },
      [this] { send_written(); });
}

void Attempt::send_written() {
  if (!running_) return;
  auto request = written_ ? leg_->address(plan_, std::move(*written_)) : written_.error();
  if (request) {
    call_.start(around_.loop, std::move(*request), self_);
  } else {
    fail({.kind = FailureKind::skipped, .detail = request.error().message, .never_sent = true},
         "the target cannot honour the request");
  }
}

void Attempt::cancel() {
  running_ = false;
  watchdog_.never_expire();
  call_.cancel();
}

void Attempt::pause() {
  paused_ = true;
  call_.pause();
  set_watchdog();
}

void Attempt::resume() {
  if (!running_ || !std::exchange(paused_, false)) return;
  last_progress_ = Clock::now();
  call_.resume();
  set_watchdog();
}

Duration Attempt::allowed_silence() const {
  const config::Timeouts& timeouts = leg_->policy().timeouts;
  return reader_.expects_steady_output() ? timeouts.idle : timeouts.first_token;
}

Time Attempt::deadline() const {
  if (committed()) return deadlines_.committed;
  return has_output_ ? deadlines_.streaming : deadlines_.silent;
}

void Attempt::set_watchdog() {
  const bool streams = accepted() ? reader_.streaming() : plan_.changes.stream;
  watchdog_.expire_at(streams && !paused_ ? std::min(deadline(), last_progress_ + allowed_silence())
                                          : deadline());
}

void Attempt::on_time_up() {
  if (status_ != 0 && !accepted()) {
    judge_refusal();
  } else if (reader_.finish_early()) {
    judge_reply();
  } else if (Clock::now() >= deadline()) {
    fail_plainly(FailureKind::timeout, "no complete reply within " + format_duration(deadline() - started_));
  } else {
    const char* what = has_output_ ? "the stream stalled for " : "no output within ";
    fail_plainly(FailureKind::timeout, what + format_duration(allowed_silence()));
  }
}

void Attempt::on_head(int status, const net::Headers& headers) {
  status_ = status;
  if (!accepted()) {
    retry_after_ = retry_after_in(headers);
    return;
  }
  provider_headers_ = informative_lines(headers);
  if (!provider_headers_.empty()) around_.job.redact(provider_headers_);
  if (around_.job.generates()) reader_.begin(headers.get("content-type"));
  set_watchdog();
}

void Attempt::on_body(std::string_view bytes) {
  constexpr std::size_t negligible = 256 * 1024;
  const std::size_t before = std::exchange(received_, received_ + bytes.size());
  if (before / negligible != received_ / negligible) {
    around_.owner.on_holding(bytes.size() + body_.size() + reader_.held_bytes() + delivery_.held_bytes());
    if (!running_) return;
  }
  if (const std::size_t limit = around_.job.setup().settings.limits.reply; received_ > limit) {
    fail_plainly(FailureKind::unavailable,
                 fmt::format("the reply is larger than the limit of {} bytes", limit));
  } else if (!accepted() || !around_.job.generates()) {
    body_ += bytes;
    if (!accepted() && body_.size() > largest_error_body) judge_refusal();
  } else if (auto failure = reader_.feed(bytes)) {
    fail_in_reply(std::move(*failure));
  } else if (reader_.reply().ended) {
    call_.release();
    on_end();
  }
}

void Attempt::on_pause() {
  const bool progressed = reader_.progressed();
  if (progressed) {
    has_output_ = true;
    last_progress_ = Clock::now();
    set_watchdog();
  }
  if (committed() && !around_.outlet.stream().buffer().empty()) around_.owner.on_output(*this);
}

void Attempt::on_end() {
  if (!accepted()) {
    judge_refusal();
  } else if (!around_.job.generates()) {
    judge_auxiliary();
  } else if (auto failure = reader_.finish()) {
    fail_in_reply(std::move(*failure));
  } else {
    judge_reply();
  }
}

void Attempt::on_error(const net::CallError& error) {
  if (status_ != 0 && !accepted()) {
    judge_refusal();
  } else if (reader_.finish_early()) {
    judge_reply();
  } else {
    fail({.kind = FailureKind::unreachable,
          .detail = error.message,
          .never_sent = error.never_sent && status_ == 0},
         error.message);
  }
}

void Attempt::judge_refusal() {
  around_.job.redact(body_);  // before it is cut to length, which could leave half a key
  inspect::remove_nonce(body_, plan_.changes.nonce);
  Failure failure = dialect::classify_error(status_, body_);
  if (retry_after_) failure.retry_after = retry_after_;
  fail(std::move(failure), fmt::format("HTTP {}", status_));
}

void Attempt::judge_auxiliary() {
  const Job& job = around_.job;
  json::Document document;
  const auto root = document.adopt(std::move(body_));
  auto body = root ? dialect::write_auxiliary_reply(job.caller.endpoint, job.request.body,
                                                    leg_->auxiliary_target(plan_), *root)
                   : Error{"the reply is not JSON: " + root.error().message};
  if (!body) {
    fail_in_reply({.kind = FailureKind::unavailable, .detail = body.error().message});
    return;
  }
  body_ = std::move(*body);
  has_reply_ = true;
  finish();
}

void Attempt::judge_reply() {
  if (continue_generation()) return;
  call_.cancel();
  watchdog_.never_expire();
  paused_ = false;
  around_.loop.work_on(
      received_, self_, [this] { inspected_ = inspect::inspect(reader_.reply(), plan_.expectation); },
      [this] { take_finding(); });
}

void Attempt::take_finding() {
  if (!running_) return;
  has_reply_ = true;
  finding_ = std::move(inspected_);
  if (!delivery_.can_make(finding_.amendments, reader_.reply())) {
    finding_.amendments.clear();
    if (!finding_.failure && std::exchange(finding_.healed, false)) {
      fail_plainly(FailureKind::invalid_json, "the output needed healing, and had already been relayed");
      return;
    }
  }
  finish();
}

// Gemini can stop with a token that continues the same answer. A Gemini caller's SDK follows that by itself,
// but then Backstop never sees the whole, which it must for structured output.
bool Attempt::continue_generation() {
  const std::vector<dialect::Choice>& choices = reader_.reply().choices;
  if (choices.size() != 1 || choices.front().finish != dialect::Finish::paused ||
      choices.front().continuation.empty())
    return false;
  if (leg_->native() && (!around_.job.request.structured() || committed())) return false;
  if (++continuations_ > most_continuations) {
    fail_plainly(FailureKind::truncated, "the provider kept asking to continue");
    return true;
  }
  plan_.changes.continuation = choices.front().continuation;
  reader_.expect_more();
  delivery_.note_continuation();
  on_pause();
  send();
  return true;
}

void Attempt::fail(Failure failure, std::string note) {
  finding_ = {.failure = std::move(failure), .note = std::move(note)};
  finish();
}

void Attempt::fail_plainly(FailureKind kind, const std::string& detail) {
  fail({.kind = kind, .detail = detail}, detail);
}

void Attempt::fail_in_reply(Failure failure) {
  const bool in_own_words =
      failure.kind == FailureKind::loop || (failure.kind == FailureKind::unreachable && failure.status == 0);
  std::string note = in_own_words ? failure.detail : "an error or junk inside a 200";
  fail(std::move(failure), std::move(note));
}

void Attempt::finish() {
  cancel();
  if (finding_.failure) {
    Failure& failure = *finding_.failure;
    for (std::string* text : {&failure.detail, &failure.code, &failure.param}) {
      around_.job.redact(*text);
      inspect::remove_nonce(*text, plan_.changes.nonce);
    }
  }
  around_.owner.on_finished(*this);
}

void Attempt::discard_reply() {
  reader_.discard();
  delivery_.discard();
}

std::string_view Attempt::body_for_caller() {
  const Job& job = around_.job;
  if (!job.generates()) return body_;
  return delivery_.body(reader_, finding_.amendments);
}

void Attempt::finish_stream() {
  delivery_.finish_stream(around_.outlet.stream(), reader_, finding_.amendments);
}

void Attempt::finish_stream_with_calls_of(Attempt& repaired) {
  inspect::amend(repaired.reader_.reply(), repaired.finding_.amendments);
  delivery_.finish_stream_with_calls(around_.outlet.stream(), reader_.reply(), repaired.reply());
}

}  // namespace backstop::gateway
