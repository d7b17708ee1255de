#include "gateway/attempt/attempt.hpp"

namespace backstop::gateway {
namespace {

// An embedding or a token count: one whole reply, put in the caller's dialect.
class AuxiliaryAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

 private:
  dialect::AuxiliaryTarget auxiliary_target() const {
    return {.dialect = plan_.dialect,
            .vertex = target_.settings().type == config::ProviderType::vertex,
            .model = target_.where().model,
            .quirks = plan_.changes.quirks};
  }

  Result<dialect::AuxiliaryCall> write_call(bool /*may_borrow*/) override {
    return dialect::write_auxiliary_call(request_.caller.endpoint, payload_.view.body, auxiliary_target());
  }

  void on_reply_end() override {
    note_progress(policy::Silence::after_finish);
    unread_ = std::move(body_);
    work_.run(received_, [this] { translated_ = translate(); }, [this] { take_reply(); });
  }

  Result<std::string> translate() {
    json::Document document;
    const auto root = document.adopt(std::move(unread_));
    if (!root) return Error{"the reply is not JSON: " + root.error().message};
    return dialect::write_auxiliary_reply(request_.caller.endpoint, payload_.view.body, auxiliary_target(),
                                          *root);
  }

  void take_reply() {
    if (!translated_) {
      fail({.kind = FailureKind::unavailable, .detail = translated_.error().message},
           "an error or junk inside a 200");
      return;
    }
    body_ = std::move(*translated_);
    result_.has_reply = true;
    finish();
  }

  std::string unread_;
  Result<std::string> translated_;
};

}  // namespace

std::unique_ptr<Attempt> make_auxiliary_attempt(Attempt::Parts parts, Plan&& plan) {
  return std::make_unique<AuxiliaryAttempt>(std::move(parts), std::move(plan));
}

}  // namespace backstop::gateway
