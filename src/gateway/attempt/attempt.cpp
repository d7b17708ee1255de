#include "gateway/attempt/attempt.hpp"

#include <fmt/format.h>

#include "backstop/dialect/errors.hpp"
#include "gateway/attempt/provider_headers.hpp"

namespace backstop::gateway {
namespace {

constexpr std::size_t largest_error_body = 1024 * 1024;
constexpr std::size_t negligible_bytes = 8 * 1024;  // each request is charged for a few such in advance

}  // namespace

Attempt::Attempt(Parts parts, Plan&& plan)
    : loop_(parts.loop),
      request_(parts.request),
      payload_(parts.payload),
      target_(parts.target),
      listener_(parts.listener),
      plan_(std::move(plan)),
      work_(parts.loop, parts.owner),
      id_(parts.id),
      self_(std::shared_ptr<net::CallListener>(parts.owner, this)),
      traceparent_(std::move(parts.traceparent)) {}

void Attempt::start() {
  provider::Provider& provider = *target_.upstream().provider;
  if (provider.ready(loop_)) {
    send();
    return;
  }
  provider.when_ready(loop_, [this, self = self_](std::optional<Failure> failure) {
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
  const std::size_t size = payload_.text().size();
  // What a socket does not take of a loan is copied on the loop's thread, which is too slow for a huge body.
  const bool may_borrow = Work::is_small(size);
  work_.run(
      size,
      [this, may_borrow] {
        written_ = write_call(may_borrow);
        if (written_) body_digest_ = target_.upstream().provider->digest_of(written_->body);
      },
      [this] { send_written(); });
}

void Attempt::send_written() {
  auto outgoing = written_ ? address(std::move(*written_)) : written_.error();
  if (!outgoing) {
    const std::string& reason = outgoing.error().message;
    fail({.kind = FailureKind::skipped, .detail = reason, .never_sent = true}, reason);
    return;
  }
  if (const auto full = payload_.charge_conversation()) {
    listener_.on_overload(*full);
    return;
  }
  bytes_sent_ = outgoing->body.size() + outgoing->loan.bytes.size();
  // A body that is passed through is the request's own, which is charged already.
  if (!request_.passes_through() && !charge(outgoing->body.size())) return;
  before_sending();
  call_.start(loop_, std::move(*outgoing), self_);
}

Result<net::Outgoing> Attempt::address(dialect::AuxiliaryCall call) {
  const bool passes_key = target_.settings().passthrough_key;
  if (passes_key) {
    // The caller's credential was meant for one provider, which can only be the first that takes it.
    for (const policy::Target& earlier : request_.chain.targets) {
      if (earlier.provider == target_.where().provider) break;
      if (request_.setup().settings.providers[earlier.provider].passthrough_key)
        return Error{"the caller's credential is passed to one provider only"};
    }
    request_.sent_callers_key = true;
  }
  auto outgoing = target_.upstream().provider->address(
      {.endpoint = request_.caller.endpoint,
       .caller = *request_.head,
       .dialect = plan_.dialect,
       .model = request_.passes_through() ? std::string_view() : target_.where().model,
       .stream = plan_.changes.stream,
       .verb = call.verb,
       .key = plan_.key,
       .caller_key = passes_key ? std::string_view(request_.caller.provider_key) : "",
       .traceparent = traceparent_,
       .body_digest = body_digest_},
      std::move(call.body));
  if (!outgoing) return outgoing;
  outgoing->loan = call.loan;  // only Bedrock signs a body, and no caller speaks its dialect
  outgoing->connect_timeout = target_.policy().timeouts.connect;
  outgoing->may_resend = request_.passes_through() ? outgoing->method == "GET"
                                                   : !payload_.view.side_effects || target_.policy().replay;
  return outgoing;
}

// Sets what the attempt holds. False if there is no room, and the request has been ended.
bool Attempt::charge(std::size_t bytes) {
  if (lease_.size() == 0) {
    if (bytes < negligible_bytes) return true;
    lease_ = request_.lease.sibling();
  }
  const auto full = lease_.resize(bytes);
  if (full) listener_.on_overload(*full);
  return !full;
}

void Attempt::cancel() {
  running_ = false;
  work_.cancel();
  call_.cancel();
}

void Attempt::discard_reply() {
  if (busy()) return;
  std::string().swap(body_);
  plan_.changes.repair.reset();
  lease_.shrink(lease_.size());
}

void Attempt::resume() {
  last_progress_ = Clock::now();
  call_.resume();
}

void Attempt::expire(const policy::Expiry& expiry) {
  const bool being_judged = busy();
  if (!being_judged && status_ != 0 && !accepted()) {
    judge_refusal();
  } else if (being_judged || !end_early()) {
    const char* what = "no complete reply within ";
    if (expiry.of_silence)
      what = silence_ == policy::Silence::before_output ? "no output within " : "the stream stalled for ";
    fail_plainly(FailureKind::timeout, what + format_duration(expiry.limit));
  }
}

void Attempt::note_progress(policy::Silence next_silence) {
  const Time now = Clock::now();
  const Duration silence = now - std::exchange(last_progress_, now);
  if (std::exchange(silence_, next_silence) == policy::Silence::before_output) {
    silence_times_.before_output = silence;
    if (plan_.changes.stream) silence_times_.longest_gap = Duration();
  } else if (silence_times_.longest_gap) {
    silence_times_.longest_gap = std::max(*silence_times_.longest_gap, silence);
  }
  listener_.on_progress(*this, next_silence, now);
}

void Attempt::on_head(int status, const net::Headers& headers) {
  status_ = status;
  lease_.shrink(lease_.size());  // the body that was sent has been freed
  provider_headers_ = informative_lines(headers);
  if (accepted()) {
    on_reply_head(headers);
  } else {
    result_.rate_limit = rate_limit_signal_in(headers);
  }
  if (!provider_headers_.empty()) request_.redact(provider_headers_);
}

void Attempt::on_body(std::string_view bytes) {
  received_ += bytes.size();
  if (!accepted()) {
    body_ += bytes;
    if (body_.size() > largest_error_body) judge_refusal();
    return;
  }
  if (const std::size_t limit = request_.setup().settings.limits.reply;
      received_ > limit && !request_.passes_through()) {
    on_caught_up();
    fail_plainly(FailureKind::unavailable,
                 fmt::format("the reply is larger than the limit of {} bytes", limit));
    return;
  }
  // Counting what is held takes a walk over the reply, so it is done ever less often.
  if (received_ - received_when_charged_ > std::max(negligible_bytes, lease_.size() / 8)) {
    received_when_charged_ = received_;
    if (!charge(bytes.size() + held_bytes())) return;
  }
  on_reply_bytes(bytes);
}

void Attempt::on_end() {
  if (accepted()) {
    on_reply_end();
  } else {
    judge_refusal();
  }
}

void Attempt::on_error(const net::CallError& error) {
  // Output that came in the same read must be known, or a call that resumes the stream would repeat it.
  on_caught_up();
  if (!running_) return;
  if (error.local) {
    listener_.on_overload(Error{fmt::format("Backstop cannot call the provider: {}.", error.message)});
  } else if (status_ != 0 && !accepted()) {
    judge_refusal();
  } else if (!end_early()) {
    fail({.kind = FailureKind::unreachable,
          .detail = error.message,
          .never_sent = error.never_sent && status_ == 0},
         error.message);
  }
}

void Attempt::judge_refusal() {
  call_.cancel();
  request_.redact(body_);  // before it is cut to length, which could leave half a key
  inspect::remove_nonce(body_, plan_.changes.nonce);
  const auto refusal = std::make_shared<Failure>();
  // The error's words may be looked for in the whole request.
  work_.run(
      payload_.text().size(),
      [this, refusal] { *refusal = dialect::classify_error(status_, body_, payload_.view.body); },
      [this, refusal] {
        if (result_.rate_limit.retry_after) refusal->retry_after = result_.rate_limit.retry_after;
        on_refusal(std::move(*refusal));
      });
}

void Attempt::on_refusal(Failure failure) {
  // Some providers word every bad request like a rejected schema.
  if (failure.kind == FailureKind::schema_rejected && !plan_.forms.any_sent(plan_.changes.quirks))
    failure.kind = FailureKind::bad_request;
  std::string note = accepted() ? "an error or junk inside a 200" : fmt::format("HTTP {}", status_);
  const auto refusal = std::make_shared<const Failure>(std::move(failure));
  const auto remedy = std::make_shared<Remedy>();
  work_.run(
      payload_.text().size(), [this, refusal, remedy] { *remedy = remedy_for(*refusal); },
      [this, refusal, remedy, note = std::move(note)] {
        result_.remedy = std::move(*remedy);
        fail(*refusal, note);
      });
}

void Attempt::fail(Failure failure, std::string note) {
  result_.finding = {.failure = std::move(failure), .note = std::move(note)};
  finish();
}

void Attempt::fail_plainly(FailureKind kind, const std::string& detail) {
  fail({.kind = kind, .detail = detail}, detail);
}

void Attempt::finish() {
  cancel();
  if (result_.finding.failure) {
    Failure& failure = *result_.finding.failure;
    for (std::string* text : {&failure.detail, &failure.code, &failure.param}) {
      request_.redact(*text);
      inspect::remove_nonce(*text, plan_.changes.nonce);
    }
  }
  listener_.on_finished(*this);
}

}  // namespace backstop::gateway
