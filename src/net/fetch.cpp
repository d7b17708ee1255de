#include "backstop/net/client.hpp"

namespace backstop::net {
namespace {

class Fetch final : public CallListener {
 public:
  Fetch(Loop& loop, std::function<void(Result<Response>)> done) : timer_(loop), done_(std::move(done)) {}

  static void start(const std::shared_ptr<Fetch>& self, Loop& loop, Outgoing request, Duration timeout) {
    // The timer's action owns the fetch until it is over.
    self->timer_.set(Clock::now() + timeout, self,
                     [self, timeout] { self->finish(Error{"no reply within " + format_duration(timeout)}); });
    self->call_.start(loop, std::move(request), self);
  }

  void on_head(int status, const Headers& headers) override {
    response_.status = status;
    for (std::size_t i = 0; i < headers.size(); ++i)
      append_header(response_.headers, headers[i].name, headers[i].value);
  }

  void on_body(std::string_view bytes) override {
    constexpr std::size_t largest = 16 * 1024 * 1024;
    response_.body += bytes;
    if (response_.body.size() > largest) finish(Error{"the reply is too large"});
  }

  void on_end() override { finish(std::move(response_)); }
  void on_error(const CallError& error) override { finish(Error{error.message}); }

 private:
  void finish(Result<Response> result) {
    call_.cancel();
    timer_.cancel();
    done_(std::move(result));
  }

  Timer timer_;
  Call call_;
  Response response_;
  std::function<void(Result<Response>)> done_;
};

}  // namespace

void fetch(Loop& loop, Outgoing request, Duration timeout, std::function<void(Result<Response>)> done) {
  Fetch::start(std::make_shared<Fetch>(loop, std::move(done)), loop, std::move(request), timeout);
}

}  // namespace backstop::net
