#include "gateway/session.hpp"

#include "backstop/core/failure_table.hpp"
#include "backstop/core/text.hpp"
#include "gateway/request/resumed_responses.hpp"

namespace backstop::gateway {
namespace {

// The session, its attempts, their readers and the small buffers of all these.
constexpr std::size_t bytes_of_any_request = 16 * 1024;

}  // namespace

Session::Session(const Context& context, net::Exchange& exchange, Caller caller)
    : loop_(exchange.loop()),
      request_(context, std::move(caller)),
      payload_(request_),
      recorder_(request_),
      connection_(exchange, request_, payload_),
      repeats_(request_, payload_) {
  connection_.add_header("x-backstop-request-id", recorder_.record().id);
}

// Admit: the head and the body are read.
void Session::admit(net::Exchange& exchange) {
  exchange.attach(shared_from_this());
  request_.lease = exchange.take_lease();
  rejection_ = request_.read_head(exchange.request());
  recorder_.note_head();
  payload_.unread_body = std::move(exchange.request().body);
  work_.emplace(loop_, weak_from_this());
  if (rejection_ || request_.passes_through() || request_.operation() == dialect::Operation::list_models) {
    route();
    return;
  }
  work_->run(
      payload_.unread_body.size(), [this] { rejection_ = payload_.parse(std::move(payload_.unread_body)); },
      [this] {
        recorder_.note_payload(payload_);
        route();
      });
}

// Route: the chain is found, and the schemas are compiled.
void Session::route() {
  if (rejection_) {
    reject(*rejection_);
    return;
  }
  const config::Settings& settings = request_.setup().settings;
  const bool lists_models = request_.operation() == dialect::Operation::list_models;
  // The routes are the models. Without any, the caller's own provider is asked for its list.
  if (lists_models &&
      (!settings.routes.empty() || !policy::own_provider(settings, own_type(request_.caller.endpoint)))) {
    list_models();
    return;
  }
  rejection_ = lists_models || request_.passes_through()
                   ? request_.route_to_own_provider()
                   : request_.route(payload_.view.model, payload_.view.stream);
  recorder_.note_route();
  if (!rejection_) rejection_ = refuse_if_after_resumed(request_, payload_);
  if (rejection_) {
    reject(*rejection_);
    return;
  }
  work_->run(0, [this] { rejection_ = payload_.compile_schemas(); }, [this] { find_items_ahead(); });
}

// Items are looked for only once a batch is in trouble. But the answer is then needed at once, and for a
// large request that would hold up the event loop.
void Session::find_items_ahead() {
  const std::size_t size = payload_.text().size();
  if (rejection_ || Work::is_small(size) || batch() == nullptr) {
    hold_allowance();
    return;
  }
  work_->run(
      size, [this] { batch_->find_items(); },
      [this] {
        request_.lease.overdraw(batch_->memory_of_items());
        hold_allowance();
      });
}

// The request's estimate is held against its limits and budgets, for which it may have to wait.
void Session::hold_allowance() {
  if (rejection_ || !Allowance::is_needed(request_)) {
    run_attempts();
    return;
  }
  allowance_ = std::make_unique<Allowance>(loop_, request_);
  allowance_->ask(payload_, weak_from_this(), [this](const auto& refused) {
    rejection_ = refused;
    connection_.add_headers(allowance_->headers());
    run_attempts();
  });
}

void Session::list_models() {
  const dialect::Endpoint& endpoint = request_.caller.endpoint;
  std::vector<std::string> names;
  if (endpoint.model.empty()) {
    for (const config::Route& route : request_.setup().settings.routes) {
      if (!contains(route.name, "*") && may_use(request_.caller.client, route.name))
        names.push_back(route.name);
    }
  } else {
    payload_.view.model = endpoint.model;
    recorder_.note_payload(payload_);
    rejection_ = request_.route(endpoint.model, false);
    recorder_.note_route();
    names.push_back(endpoint.model);
  }
  if (rejection_) {
    reject(*rejection_);
    return;
  }
  connection_.respond({}, dialect::write_models(endpoint, names));
  recorder_.record().outcome = Outcome::first_try;
  settle(200);
}

// Attempts: a runner takes the request along its chain.
void Session::run_attempts() {
  if (rejection_) {
    reject(*rejection_);
    return;
  }
  if (const auto full = request_.lease.grow(bytes_of_any_request + payload_.memory_beyond_text())) {
    on_overload(*full);
    return;
  }
  if (const std::string keywords = payload_.unchecked_keywords(); !keywords.empty())
    connection_.add_header("x-backstop-unchecked", keywords);

  const dialect::RequestView& view = payload_.view;
  policy::RequestTraits traits{.start = request_.start,
                               .patience = view.stream ? request_.overrides.patience() : std::nullopt,
                               .side_effects = view.side_effects,
                               .single_call = request_.passes_through()};
  const auto& repeat = repeats_.look_up();
  if (repeat && repeat->error) {
    recorder_.record().rejected = "sdk_retry";
    fail({.reply = *repeat->error, .is_final = true, .headers = Repeats::wait_header()});
    return;
  }
  if (repeat) {
    traits.single_call = true;
    recorder_.record().note = "a repeat of a request that has just spent its chain gets one call";
  }
  if (view.stream) connection_.keep_alive_every(request_.policies.front().keep_alive, weak_from_this());
  runner_.emplace(AttemptRunner::Parts{.loop = loop_,
                                       .owner = weak_from_this(),
                                       .request = request_,
                                       .payload = payload_,
                                       .recorder = recorder_,
                                       .listener = *this},
                  traits);
  runner_->start();
}

BatchRunner* Session::batch() {
  if (!batch_ && request_.chain.split != nullptr && request_.generates()) {
    batch_ = std::make_unique<BatchRunner>(BatchRunner::Shared{.loop = loop_,
                                                               .owner = weak_from_this(),
                                                               .request = request_,
                                                               .payload = payload_,
                                                               .recorder = recorder_,
                                                               .listener = *this});
  }
  return batch_.get();
}

// Deliver: the caller gets output, an answer or an error.
CallerConnection::Head Session::head_for(const Answer& answer) const {
  if (connection_.head_has_left()) return {};
  CallerConnection::Head head{.status = request_.passes_through() ? answer.attempt.status() : 200,
                              .lines = recorder_.headers(answer.entry, answer.outcome)};
  head.lines += answer.attempt.provider_headers();
  return head;
}

void Session::on_output(const Answer& so_far) {
  connection_.flush(head_for(so_far));
  if (connection_.congested()) runner_->on_congested();
}

void Session::on_drained() {
  if (runner_ && !settled_) runner_->on_drained();
}

void Session::on_answer(const Answer& answer) {
  const CallerConnection::Head head = head_for(answer);
  const int status = request_.passes_through() ? answer.attempt.status() : 200;
  recorder_.record().outcome = answer.outcome;
  if (answer.outcome == Outcome::resumed) remember_resumed(request_, payload_, connection_.stream());
  if (payload_.view.stream || connection_.head_has_left()) {
    answer.attempt.finish_stream(connection_.stream(), answer.committed);
    connection_.end_stream(head);
  } else {
    connection_.respond(head, answer.attempt.body_for_caller());
  }
  repeats_.note_success();
  settle(status);
}

void Session::on_merged(const MergedAnswer& merged) {
  CallerConnection::Head head{.lines = recorder_.headers(merged.entry, Outcome::split)};
  head.lines += merged.provider_headers;
  recorder_.record().outcome = Outcome::split;
  if (payload_.view.stream) {
    write_stream(merged, payload_.view, connection_.stream());
    connection_.end_stream(head);
  } else {
    connection_.respond(head, merged.body);
  }
  settle(200);
}

void Session::on_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures) {
  on_batch_failure(decisive, failures, {});
}

void Session::on_batch_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures,
                               std::string members) {
  ErrorReport report = report_failure(decisive, failures, recorder_.record());
  report.reply.members = std::move(members);
  // No client repeats what a provider has refused as wrong.
  const bool spent_chain = report.is_final && row_of(decisive.failure.kind).blame != Blame::request;
  report.headers = repeats_.note_failure(report.reply, spent_chain, connection_.head_has_left());
  fail(report);
}

void Session::on_overload(const Error& error) {
  ErrorReport report = report_rejection({.status = 503, .code = "overloaded", .message = error.message});
  if (payload_.view.side_effects && recorder_.calls() > 0) {
    report.retry_after.reset();
    report.is_final = true;
  }
  recorder_.record().rejected = "overloaded";
  fail(report);
}

void Session::reject(const Rejection& rejection) {
  recorder_.record().rejected = rejection.code;
  fail(report_rejection(rejection));
}

void Session::fail(const ErrorReport& report) {
  connection_.fail(report.reply, error_headers(report, recorder_), weak_from_this());
  settle(report.reply.status);
}

void Session::on_hangup() {
  stop_working();
  connection_.on_hangup();
  settle(caller_hung_up);
}

void Session::on_cut(net::Cut reason) {
  stop_working();
  if (!settled_) {
    const std::string_view code = reason == net::Cut::shutting_down ? "shutting_down" : "overloaded";
    reject({.status = 503, .code = code, .message = std::string(net::describe(reason))});
  }
  connection_.on_hangup();
}

void Session::stop_working() {
  if (work_) work_->cancel();
  if (runner_) runner_->abandon();
  if (batch_) batch_->abandon();
}

// Settle: once, however the request has ended.
void Session::settle(int status) {
  if (std::exchange(settled_, true)) return;
  if (allowance_) allowance_->settle(recorder_.record());
  recorder_.publish(status);
}

}  // namespace backstop::gateway
