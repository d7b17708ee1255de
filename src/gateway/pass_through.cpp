#include "gateway/pass_through.hpp"

#include <fmt/format.h>

#include "backstop/core/text.hpp"
#include "gateway/provider_headers.hpp"

namespace backstop::gateway {
namespace {

class PassThrough final : public net::Responder,
                          public net::CallListener,
                          public std::enable_shared_from_this<PassThrough> {
 public:
  PassThrough(const Context& context, net::Exchange& exchange, Caller caller)
      : exchange_(&exchange), job_(context, std::move(caller)), watchdog_(exchange.loop()) {}

  void run() {
    const config::Settings& settings = job_.setup().settings;
    const auto own = policy::own_provider(settings, own_type(job_.caller.endpoint));
    if (!may_use(job_.caller.client, policy::direct_route)) {
      job_.reject(*exchange_,
                  {403, "forbidden", "This key is limited to routes, and this endpoint has none."});
      return;
    }
    if (!own) {
      job_.reject(*exchange_, {404, "not_found",
                               "No provider of this endpoint's dialect is configured to pass it on to."});
      return;
    }
    provider_ = *own;
    job_.record.route = policy::direct_route;
    job_.record.attempts.push_back({.target = settings.providers[*own].name + "/*",
                                    .configured_target = job_.setup().target_name(*own, "*")});
    exchange_->attach(shared_from_this());
    watchdog_.on_expiry(weak_from_this(), [this] { fail(FailureKind::timeout, "the provider went silent"); });
    expect_progress();
    upstream().provider->when_ready(
        exchange_->loop(), [self = shared_from_this()](std::optional<Failure> failure) {
          if (self->exchange_ == nullptr) return;
          failure ? self->fail(failure->kind, "no credentials could be obtained") : self->send();
        });
  }

 private:
  const Upstream& upstream() const { return job_.setup().upstreams[provider_]; }
  observe::AttemptRecord& attempt() { return job_.record.attempts.front(); }
  void expect_progress() {
    watchdog_.expire_at(Clock::now() + job_.setup().settings.defaults.timeouts.attempt);
  }

  void send() {
    const dialect::Endpoint& endpoint = job_.caller.endpoint;
    net::Request& request = exchange_->request();
    job_.sent_callers_key = job_.setup().settings.providers[provider_].passthrough_key;
    // Always the first key: files and stored responses belong to the account that made them.
    auto outgoing = upstream().provider->address(
        {.endpoint = endpoint,
         .caller = request,
         .dialect = upstream().provider->dialect_for(endpoint),
         .caller_key = job_.sent_callers_key ? std::string_view(job_.caller.provider_key) : ""},
        std::move(request.body));
    if (!outgoing) {
      job_.record.attempts.clear();
      job_.reject(finish(), {.message = outgoing.error().message});
      return;
    }
    outgoing->connect_timeout = job_.setup().settings.defaults.timeouts.connect;
    outgoing->may_resend = outgoing->method == "GET";
    call_.start(exchange_->loop(), std::move(*outgoing), weak_from_this());
  }

  void on_head(int status, const net::Headers& headers) override {
    attempt().status = status;
    headers_ = job_.caller.reply_headers + informative_lines(headers);
    net::append_header(headers_, "x-backstop-target", percent_encode(attempt().target, "/*"));
    net::append_header(headers_, "x-backstop-attempts", "1");
    // A stored file must not run as a page of this origin.
    headers_ += "x-content-type-options: nosniff\r\ncontent-security-policy: sandbox\r\n";
    for (std::size_t i = 0; i < headers.size(); ++i) {
      const auto [name, value] = headers[i];
      if (name == "content-type" || name == "content-disposition" || name == "x-should-retry" ||
          name.starts_with("retry-after") || name.starts_with("x-goog-upload-")) {
        net::append_header(headers_, name, value);
      }
    }
    job_.redact(headers_);
  }

  void on_body(std::string_view bytes) override {
    body_ += bytes;
    constexpr std::size_t largest_error = 1024 * 1024;
    if (!succeeded() && body_.size() > largest_error)
      fail(FailureKind::unavailable, "the provider's error is too large");
  }

  // An error is gathered whole, so that a key that it echoes can be struck.
  void on_pause() override {
    expect_progress();
    if (!succeeded() || body_.empty()) return;
    std::exchange(begun_, true) ? exchange_->write(body_)
                                : exchange_->begin(attempt().status, headers_, body_);
    body_.clear();
    if (exchange_->backlog() > 0) call_.pause();
  }

  void on_drained() override { call_.resume(); }

  void on_end() override {
    const int status = attempt().status;
    attempt().delivered = true;
    if (succeeded()) {
      job_.record.outcome = Outcome::first_try;
    } else {
      job_.redact(body_);
      attempt().failure = dialect::classify_error(status, body_).kind;
    }
    begun_ ? finish().end(body_) : finish().respond(status, headers_, body_);
    log(status);
  }

  void on_error(const net::CallError& error) override { fail(FailureKind::unreachable, error.message); }

  void on_hangup() override {
    finish();
    attempt().cancelled = true;
    log(caller_hung_up);
  }

  void fail(FailureKind kind, const std::string& cause) {
    const int status = kind == FailureKind::timeout ? 504 : 502;
    attempt().failure = kind;
    attempt().note = cause;
    if (begun_) {
      finish().abort();
    } else {
      const net::Response response =
          job_.error_response({status, std::string(name_of(kind)),
                               fmt::format("{} at {}: {}.", name_of(kind), attempt().target, cause)});
      finish().respond(response.status, response.headers, response.body);
    }
    log(status);
  }

  bool succeeded() { return attempt().status / 100 == 2; }

  net::Exchange& finish() {
    call_.cancel();
    watchdog_.never_expire();
    return *std::exchange(exchange_, nullptr);
  }

  void log(int status) {
    attempt().duration = Clock::now() - job_.start;
    job_.log(status);
  }

  net::Exchange* exchange_;
  Job job_;
  std::size_t provider_ = 0;
  net::Call call_;
  net::Watchdog watchdog_;
  std::string headers_;
  std::string body_;
  bool begun_ = false;
};

}  // namespace

void pass_through(const Context& context, net::Exchange& exchange, Caller caller) {
  std::make_shared<PassThrough>(context, exchange, std::move(caller))->run();
}

}  // namespace backstop::gateway
