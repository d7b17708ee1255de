#include <fmt/format.h>

#include "gateway/attempt/attempt.hpp"

namespace backstop::gateway {
namespace {

// A call to any other endpoint of a dialect (files, caches, stored responses). Its reply is relayed as it
// comes, and is not inspected.
class PassThroughAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

 private:
  Result<dialect::AuxiliaryCall> write_call(bool /*may_borrow*/) override {
    return dialect::AuxiliaryCall{.body = std::move(payload_.unread_body)};
  }

  void before_sending() override { listener_.on_streaming(*this, true); }

  void on_head(int status, const net::Headers& headers) override {
    Attempt::on_head(status, headers);
    // A stored file must not run as a page of this origin.
    provider_headers_ += "x-content-type-options: nosniff\r\ncontent-security-policy: sandbox\r\n";
    for (std::size_t i = 0; i < headers.size(); ++i) {
      const auto [name, value] = headers[i];
      if (name == "content-type" || name == "content-disposition" || name == "x-should-retry" ||
          name.starts_with("retry-after") || name.starts_with("x-goog-upload-")) {
        net::append_header(provider_headers_, name, value);
      }
    }
    request_.redact(provider_headers_);
  }

  void on_caught_up() override {
    if (!accepted() || body_.empty()) return;
    note_progress(policy::Silence::between_parts);
    CallerStream* stream = listener_.claim_stream(*this);
    if (stream == nullptr) return;
    stream->buffer().swap(body_);
    listener_.on_output(*this);
  }

  void on_reply_end() override {
    result_.has_reply = true;
    finish();
  }

  // The provider's error is the answer. It was gathered whole, so that a key that it echoes could be struck.
  void on_refusal(Failure failure) override {
    result_.has_reply = true;
    result_.finding = {
        .failure = std::move(failure), .note = fmt::format("HTTP {}", status()), .usable = true};
    finish();
  }

  void finish_stream(CallerStream& stream, Attempt* /*committed*/) override { stream.buffer() += body_; }
};

}  // namespace

std::unique_ptr<Attempt> make_pass_through_attempt(Attempt::Parts parts, Plan&& plan) {
  return std::make_unique<PassThroughAttempt>(std::move(parts), std::move(plan));
}

}  // namespace backstop::gateway
