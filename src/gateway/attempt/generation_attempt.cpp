#include "backstop/inspect/reply_reader.hpp"
#include "gateway/attempt/attempt.hpp"
#include "gateway/delivery/delivery.hpp"

namespace backstop::gateway {
namespace {

// A call that has a model write something: its reply is read as it comes, and then inspected.
class GenerationAttempt final : public Attempt, private StreamGate {
 public:
  GenerationAttempt(Parts parts, Plan&& plan, const CallerStream* resumes)
      : Attempt(std::move(parts), std::move(plan)), resumes_(resumes) {}

  const dialect::Reply* reply() override { return reader_ && !busy() ? &reader_->reply() : nullptr; }

  std::string_view body_for_caller() override {
    if (!body_for_caller_) body_for_caller_ = delivery_->body(*reader_, result_.finding.amendments);
    return *body_for_caller_;
  }

  void finish_stream(CallerStream& stream, Attempt* committed) override {
    if (plan_.spec.wanted != policy::Wanted::calls) {
      delivery_->finish_stream(stream, *reader_, result_.finding.amendments);
      return;
    }
    auto& with_text = static_cast<GenerationAttempt&>(*committed);
    inspect::amend(reader_->reply(), result_.finding.amendments);
    with_text.delivery_->finish_stream_with_calls(stream, with_text.reader_->reply(), reader_->reply());
  }

  void discard_reply() override {
    Attempt::discard_reply();
    if (busy() || !reader_) return;
    reader_->discard();
    delivery_->discard();
  }

 private:
  Result<dialect::AuxiliaryCall> write_call(bool may_borrow) override {
    if (!reader_) complete_plan(plan_, request_, payload_);
    return write_generation_body(plan_, request_, payload_, may_borrow);
  }

  Remedy remedy_for(const Failure& refusal) override {
    return find_remedy(plan_, refusal, request_, payload_);
  }

  void before_sending() override {
    if (reader_) return;  // this call continues the reply
    delivery_.emplace(
        Delivery::Options{.native = plan_.native,
                          .live = plan_.live,
                          .resumes = resumes_,
                          .hides_usage = plan_.changes.wants_usage && !payload_.view.wants_usage},
        request_.dialect(), plan_.expectation, static_cast<StreamGate&>(*this));
    reader_.emplace(inspect::ReplyReader::Options{.dialect = plan_.dialect,
                                                  .assemble = plan_.native && !payload_.view.stream,
                                                  .most_event_bytes = request_.setup().settings.limits.event},
                    plan_.expectation, delivery_->sink());
    listener_.on_streaming(*this, plan_.changes.stream);
  }

  CallerStream* claim_stream() override {
    stream_ = listener_.claim_stream(*this);
    if (stream_ != nullptr) plan_.expectation.loop_cut = inspect::LoopCut::live;
    return stream_;
  }

  std::size_t held_bytes() const override {
    // A text that grows has room to spare, and an assembler has its own copy.
    return 2 * (reader_->held_bytes() + delivery_->held_bytes());
  }

  void on_reply_head(const net::Headers& headers) override {
    reader_->begin(headers.get("content-type"));
    listener_.on_streaming(*this, reader_->streaming());
  }

  void on_reply_bytes(std::string_view bytes) override {
    auto failure = reader_->feed(bytes);
    if (!running_) return;
    if (failure) {
      fail_in_reply(std::move(*failure));
    } else if (delivery_->seam_refused()) {
      refuse_seam();
    } else if (reader_->reply().ended) {
      // Where Backstop has ended the reply itself, the model is still writing.
      if (!has_finish(dialect::Finish::length)) call_.release();
      on_reply_end();
    }
  }

  void on_caught_up() override {
    if (!accepted() || busy() || !running_) return;
    report_progress();
    if (running_ && stream_ != nullptr && !stream_->buffer().empty()) listener_.on_output(*this);
  }

  bool has_finish(dialect::Finish finish) {
    return std::ranges::count(reader_->reply().choices, finish, &dialect::Choice::finish) > 0;
  }

  void report_progress() {
    if (!reader_->progressed()) return;
    policy::Silence next = policy::Silence::between_parts;
    if (reader_->expects_steady_output()) {
      const bool finished = !has_finish(dialect::Finish::none) && !has_finish(dialect::Finish::paused);
      next = finished ? policy::Silence::after_finish : policy::Silence::within_text;
    }
    note_progress(next);
  }

  void on_reply_end() override {
    call_.cancel();
    // What is relayed must stay on the loop; nothing else of the reply has been parsed yet unless it
    // streamed.
    const bool parses_now = !reader_->streaming() && delivery_->sink() == nullptr;
    work_.run(
        parses_now ? received_ : 0, [this] { inspected_.failure = reader_->finish(); },
        [this] {
          if (!running_) return;
          if (inspected_.failure) {
            fail_in_reply(*std::exchange(inspected_.failure, std::nullopt));
          } else {
            judge_reply();
          }
        });
  }

  bool end_early() override {
    if (!reader_ || !reader_->finish_early()) return false;
    call_.cancel();
    if (running_) judge_reply();
    return true;
  }

  void judge_reply() {
    if (continue_generation()) return;
    if (resumes_ != nullptr && !delivery_->check_seam(reader_->reply())) {
      refuse_seam();
      return;
    }
    note_progress(policy::Silence::after_finish);
    work_.run(
        received_,
        [this] {
          inspected_ = inspect::inspect(reader_->reply(), plan_.expectation);
          if (!inspected_.failure && !payload_.view.stream)
            body_for_caller_ = delivery_->body(*reader_, inspected_.amendments);
        },
        [this] { take_finding(); });
  }

  void take_finding() {
    inspect::Finding& finding = result_.finding;
    result_.has_reply = true;
    finding = std::move(inspected_);
    if (finding.failure) note_whether_unsound(*finding.failure);
    if (!finding.failure && !finding.healed && delivery_->has_misread(reader_->reply(), finding.amendments)) {
      fail_plainly(FailureKind::invalid_json,
                   "the output was not in the form that was asked for, and had already been relayed");
      return;
    }
    if (!delivery_->can_make(finding.amendments)) {
      finding.amendments.clear();
      if (!finding.failure && std::exchange(finding.healed, false)) {
        fail_plainly(FailureKind::invalid_json, "the output needed healing, and had already been relayed");
        return;
      }
    }
    finish();
  }

  // Gemini can stop with a token that continues the same answer. A Gemini caller's SDK follows that by
  // itself, but then Backstop never sees the whole, which it must for structured output.
  bool continue_generation() {
    const std::vector<dialect::Choice>& choices = reader_->reply().choices;
    if (choices.size() != 1 || choices.front().finish != dialect::Finish::paused ||
        choices.front().continuation.empty())
      return false;
    if (plan_.native && (!payload_.view.structured() || stream_ != nullptr)) return false;
    constexpr int most_continuations = 64;
    if (++continuations_ > most_continuations) {
      fail_plainly(FailureKind::truncated, "the provider kept asking to continue");
      return true;
    }
    plan_.changes.continuation = choices.front().continuation;
    reader_->expect_more();
    delivery_->note_continuation();
    note_progress(policy::Silence::between_parts);
    on_caught_up();
    if (running_) send();
    return true;
  }

  void note_whether_unsound(const Failure& failure) {
    const bool watched = plan_.changes.stream && !payload_.view.stream;
    result_.unsound_stream = watched && reader_->stream_may_be_at_fault(failure);
  }

  void fail_in_reply(Failure failure) {
    call_.cancel();
    report_progress();
    note_whether_unsound(failure);
    const bool in_own_words = failure.kind == FailureKind::loop ||
                              (failure.kind == FailureKind::unreachable && failure.status == 0);
    if (in_own_words) {
      std::string note = failure.detail;
      fail(std::move(failure), std::move(note));
    } else if (silence() == policy::Silence::before_output) {
      on_refusal(std::move(failure));
    } else {
      fail(std::move(failure), "an error or junk inside a 200");
    }
  }

  void refuse_seam() {
    result_.seam_refused = true;
    fail_plainly(FailureKind::unavailable, "the model did not carry on from the last words that were sent");
  }

  const CallerStream* resumes_;
  CallerStream* stream_ = nullptr;  // once it has been granted
  std::optional<Delivery> delivery_;
  std::optional<inspect::ReplyReader> reader_;
  int continuations_ = 0;

  // What a helper thread may be writing, apart from what the listener may read.
  inspect::Finding inspected_;
  std::optional<std::string_view> body_for_caller_;
};

}  // namespace

std::unique_ptr<Attempt> make_generation_attempt(Attempt::Parts parts, Plan&& plan,
                                                 const CallerStream* resumes) {
  return std::make_unique<GenerationAttempt>(std::move(parts), std::move(plan), resumes);
}

}  // namespace backstop::gateway
