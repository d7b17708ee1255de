#include "backstop/simulator/simulator.hpp"

#include <deque>
#include <map>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "simulator/canned.hpp"
#include "simulator/playback.hpp"

namespace backstop::simulator {
namespace {

constexpr std::size_t calls_kept_per_model = 64;
// A loop that went out all at once would be over before anyone could cut it off.
constexpr Duration loop_pace = std::chrono::milliseconds(2);

Plan::End end_of(Fault fault) {
  if (fault == Fault::hang || fault == Fault::stall) return Plan::End::wait;
  return fault == Fault::unreachable || fault == Fault::cut ? Plan::End::drop : Plan::End::finish;
}

Plan plan_for(const Api& api, const Ask& ask, const ScriptedCall& step) {
  const Fault fault = step.fault;
  Plan plan{.end = end_of(fault), .delay = step.delay};
  if (fault == Fault::hang || fault == Fault::unreachable) {
    plan.start = Plan::Start::never;
    return plan;
  }
  if (is_http_error(fault)) {
    plan.reply = api.error(step);
    return plan;
  }
  if (fault == Fault::junk) {
    plan.reply = {200, "content-type: text/html\r\n", "<html><body>Back in a moment</body></html>"};
    return plan;
  }

  const Answer answer = compose(ask, step);
  const bool breaks =
      plan.end != Plan::End::finish || fault == Fault::unfinished || fault == Fault::stream_error;
  plan.reply.headers = ask.stream ? stream_type : json_type;
  Events events;
  if (ask.stream) {
    events = api.events(ask, answer, step.chunk);
    const std::size_t count = events.content.size();
    if (breaks) events.content.resize(std::min(step.after.value_or(count / 2 + 1), count));
    plan.reply.body = fault == Fault::stream_error ? api.stream_error() : breaks ? "" : events.ending;
  } else if (breaks && fault != Fault::stream_error) {
    const std::string body = api.whole(ask, answer);
    events.content = {body.substr(0, body.size() / 2)};
  } else {
    plan.reply.body = breaks ? api.error({}).body : api.whole(ask, answer);
    return plan;
  }
  plan.start = Plan::Start::stream;
  plan.event_count = events.content.size();
  plan.events = std::make_shared<std::vector<std::string>>(std::move(events.content));
  plan.pace = step.pace.value_or(fault == Fault::loop ? loop_pace : Duration());
  return plan;
}

struct SeenCall {
  net::Request request;
  std::string_view fault;
  Time arrival;
  std::shared_ptr<Progress> progress;
};

struct ScriptedModel {
  Script script;
  Time since = Clock::now();
  std::deque<SeenCall> calls;

  std::string report() const {
    std::string text;
    json::Writer out(text);
    out.begin_array();
    for (const SeenCall& call : calls) {
      out.begin_object().key("path").string(call.request.target).key("headers").begin_object();
      const net::Headers& headers = call.request.headers;
      for (std::size_t i = 0; i < headers.size(); ++i) out.key(headers[i].name).string(headers[i].value);
      out.end_object().key("body").raw(call.request.body).key("fault").string(call.fault);
      out.key("ms").number(to_milliseconds(call.arrival - since)).key("state").string(call.progress->state);
      out.key("events").integer(static_cast<std::int64_t>(call.progress->events)).end_object();
    }
    out.end_array();
    return text;
  }
};

void respond_error(net::Exchange& exchange, int status, std::string_view message) {
  exchange.respond(status, json_type, R"({"error":{"message":)" + json::quote(message) + "}}");
}

}  // namespace

struct Simulator::State {
  void generate(net::Exchange& exchange, const Api& api) {
    const net::Request& request = exchange.request();
    const auto progress = std::make_shared<Progress>();
    const auto body = document.parse(request.body);
    if (!body) {
      play(exchange, {.reply = api.rejection({"Invalid JSON payload: " + body.error().message})}, progress);
      return;
    }
    const Ask ask = api.read(request, *body);
    const auto objection = api.object_to(ask, *body);
    ScriptedCall step;
    if (const auto found = models.find(ask.model); found != models.end()) {
      ScriptedModel& model = found->second;
      if (!objection) step = model.script.next(ask.prompt);
      if (model.calls.size() == calls_kept_per_model) model.calls.pop_front();
      model.calls.push_back({request, objection ? "refused" : name_of(step.fault), Clock::now(), progress});
    }
    play(exchange, objection ? Plan{.reply = api.rejection(*objection)} : plan_for(api, ask, step), progress);
  }

  Canned canned_openai{openai_api()};
  Canned canned_gemini{gemini_api()};
  std::map<std::string, ScriptedModel> models;
  json::Document document;
};

Simulator::Simulator() : state_(std::make_unique<State>()) {}
Simulator::~Simulator() = default;

std::optional<Error> Simulator::script(std::string_view text) {
  const auto script = Script::parse(text);
  if (!script) return script.error();
  state_->models[script->model()] = {*script};
  return std::nullopt;
}

void Simulator::serve(net::Exchange& exchange) {
  const net::Request& request = exchange.request();
  const std::string path = percent_decode(request.path());  // some clients encode Gemini's colon
  if (path.ends_with("/chat/completions")) {
    if (!state_->canned_openai.serve(exchange)) state_->generate(exchange, openai_api());
  } else if (path.ends_with(":generateContent") ||
             (path.ends_with(":streamGenerateContent") && request.query("alt") == "sse")) {
    if (!state_->canned_gemini.serve(exchange)) state_->generate(exchange, gemini_api());
  } else if (path == "/simulator/script") {
    if (const auto error = script(request.body)) {
      respond_error(exchange, 400, error->message);
    } else {
      exchange.respond(200, json_type, "{}");
    }
  } else if (path == "/simulator/calls") {
    const auto found = state_->models.find(request.query("model").value_or(""));
    exchange.respond(200, json_type, found == state_->models.end() ? "[]" : found->second.report());
  } else {
    respond_error(exchange, 404,
                  "The simulator serves /chat/completions, :generateContent, :streamGenerateContent?alt=sse, "
                  "/simulator/script and /simulator/calls.");
  }
}

}  // namespace backstop::simulator
