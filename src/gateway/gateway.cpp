#include "backstop/gateway/gateway.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/random.hpp"
#include "backstop/core/text.hpp"
#include "gateway/pass_through.hpp"
#include "gateway/session.hpp"

namespace backstop::gateway {
namespace {

// The routes are the models. Without any, the caller's own provider is asked for its list.
void list_models(const Context& context, net::Exchange& exchange, Caller caller) {
  const config::Settings& settings = context.setup->settings;
  if (settings.routes.empty() && policy::own_provider(settings, own_type(caller.endpoint))) {
    pass_through(context, exchange, std::move(caller));
    return;
  }
  Job job(context, std::move(caller));
  const dialect::Endpoint& endpoint = job.caller.endpoint;
  std::vector<std::string> names;
  if (endpoint.model.empty()) {
    for (const config::Route& route : settings.routes) {
      if (!contains(route.name, "*") && may_use(job.caller.client, route.name)) names.push_back(route.name);
    }
  } else {
    job.request.model = endpoint.model;
    if (const auto rejection = job.route()) {
      job.reject(exchange, *rejection);
      return;
    }
    names.push_back(endpoint.model);
  }
  exchange.respond(200, job.caller.reply_headers + "content-type: application/json\r\n",
                   dialect::write_models(endpoint, names));
  job.record.outcome = Outcome::first_try;
  job.log(200);
}

}  // namespace

void handle(const Context& context, net::Exchange& exchange, Caller caller) {
  if (caller.endpoint.operation == dialect::Operation::list_models) {
    list_models(context, exchange, std::move(caller));
  } else if (caller.endpoint.operation == dialect::Operation::pass_through) {
    pass_through(context, exchange, std::move(caller));
  } else {
    std::make_shared<Session>(context, exchange, std::move(caller))->run(exchange);
  }
}

net::Response reject(const Context& context, const Caller& caller, const Rejection& rejection) {
  return Job(context, caller).reject(rejection);
}

}  // namespace backstop::gateway
