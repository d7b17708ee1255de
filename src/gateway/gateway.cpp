#include "backstop/gateway/gateway.hpp"

#include "gateway/session.hpp"

namespace backstop::gateway {

void handle(const Context& context, net::Exchange& exchange, Caller caller) {
  std::make_shared<Session>(context, exchange, std::move(caller))->admit(exchange);
}

net::Response reject(const Context& context, const Caller& caller, const Rejection& rejection) {
  const Request request(context, caller);
  Recorder recorder(request);
  const ErrorReport report = report_rejection(rejection);
  net::Response response{.status = rejection.status,
                         .headers = std::string(json_content_type) + caller.reply_headers,
                         .body = request.dialect().write_error(report.reply)};
  net::append_header(response.headers, "x-backstop-request-id", recorder.record().id);
  response.headers += error_headers(report, recorder);
  recorder.record().rejected = rejection.code;
  recorder.publish(rejection.status);
  return response;
}

}  // namespace backstop::gateway
