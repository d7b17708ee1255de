#include "observe/spans.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "observe/ending.hpp"

namespace backstop::observe {
namespace {

using protozero::pbf_writer;

// Field numbers and values from opentelemetry-proto.
namespace otlp {
constexpr protozero::pbf_tag_type request_resource_spans = 1;
constexpr protozero::pbf_tag_type resource = 1, scope_spans = 2;
constexpr protozero::pbf_tag_type resource_attributes = 1;
constexpr protozero::pbf_tag_type scope = 1, spans = 2;
constexpr protozero::pbf_tag_type scope_name = 1, scope_version = 2;
constexpr protozero::pbf_tag_type trace_id = 1, span_id = 2, parent_span_id = 4, span_name = 5, span_kind = 6,
                                  start_time = 7, end_time = 8, span_attributes = 9, events = 11, status = 15;
constexpr protozero::pbf_tag_type event_time = 1, event_name = 2, event_attributes = 3;
constexpr protozero::pbf_tag_type status_message = 2, status_code = 3;
constexpr protozero::pbf_tag_type key = 1, value = 2;
constexpr protozero::pbf_tag_type string_value = 1, bool_value = 2, int_value = 3, double_value = 4,
                                  array_value = 5;
constexpr protozero::pbf_tag_type array_values = 1;
constexpr int server_kind = 2, client_kind = 3, error_code = 2;
}  // namespace otlp

// Collectors refuse a whole batch that is too large.
constexpr std::size_t max_content_bytes = 1024 * 1024;

void add_text(pbf_writer& message, protozero::pbf_tag_type field, std::string_view text) {
  if (!text.empty()) message.add_string(field, text.data(), text.size());
}

void add_id(pbf_writer& message, protozero::pbf_tag_type field, const std::string& hex) {
  add_text(message, field, boost::algorithm::unhex(hex));
}

void add_time(pbf_writer& message, protozero::pbf_tag_type field, WallTime time) {
  message.add_fixed64(field,
                      static_cast<std::uint64_t>(time.time_since_epoch() / std::chrono::nanoseconds(1)));
}

// Writes a message's attributes. Those with nothing to say are left out.
class Attributes {
 public:
  Attributes(pbf_writer& message, protozero::pbf_tag_type field) : message_(message), field_(field) {}

  void text(std::string_view key, std::string_view text) {
    if (!text.empty()) add(key, [&](pbf_writer& value) { add_text(value, otlp::string_value, text); });
  }
  void integer(std::string_view key, std::int64_t number) {
    add(key, [&](pbf_writer& value) { value.add_int64(otlp::int_value, number); });
  }
  void count(std::string_view key, std::int64_t number) {
    if (number != 0) integer(key, number);
  }
  void real(std::string_view key, double number) {
    add(key, [&](pbf_writer& value) { value.add_double(otlp::double_value, number); });
  }
  void flag(std::string_view key, bool truth) {
    if (truth) add(key, [](pbf_writer& value) { value.add_bool(otlp::bool_value, true); });
  }
  void texts(std::string_view key, std::span<const std::string> texts) {
    if (texts.empty()) return;
    add(key, [&](pbf_writer& value) {
      pbf_writer array(value, otlp::array_value);
      for (const std::string& text : texts)
        pbf_writer(array, otlp::array_values).add_string(otlp::string_value, text);
    });
  }
  void content(std::string_view key, std::string_view json) {
    if (json.size() <= max_content_bytes) return text(key, json);
    text("backstop.content_too_large", key);
  }

 private:
  template <class WriteValue>
  void add(std::string_view key, WriteValue write_value) {
    pbf_writer pair(message_, field_);
    add_text(pair, otlp::key, key);
    pbf_writer value(pair, otlp::value);
    write_value(value);
  }

  pbf_writer& message_;
  protozero::pbf_tag_type field_;
};

void mark_failed(pbf_writer& span, std::string_view kind, std::string_view note) {
  Attributes(span, otlp::span_attributes).text("error.type", kind);
  pbf_writer status(span, otlp::status);
  add_text(status, otlp::status_message,
           note.empty() ? std::string(kind) : fmt::format("{}: {}", kind, note));
  status.add_enum(otlp::status_code, otlp::error_code);
}

// Empty where the conventions have no name for it.
std::string_view gen_ai_operation(const RequestRecord& request, const AttemptRecord& attempt) {
  if (request.operation == "embed") return "embeddings";
  if (request.operation != "generate") return "";
  return attempt.provider_kind.starts_with("gcp.") ? "generate_content" : "chat";
}

std::string output_messages(const AttemptRecord& attempt) {
  std::string text;
  if (attempt.output.empty()) return text;
  json::Writer out(text);
  out.begin_array().begin_object().key("role").string("assistant").key("parts").begin_array().begin_object();
  out.key("type").string("text").key("content").string(excerpt(attempt.output, attempt.output.size()));
  out.end_object().end_array().string_if("finish_reason", attempt.finish_reason).end_object().end_array();
  return text;
}

class TraceWriter {
 public:
  TraceWriter(std::string& fields, const RequestRecord& request, WallTime end, bool with_content)
      : scope_spans_(fields),
        request_(request),
        start_(end - request.duration),
        with_content_(with_content) {}

  void write_request() {
    pbf_writer span(scope_spans_, otlp::spans);
    add_id(span, otlp::span_id, request_.span_id);
    add_id(span, otlp::parent_span_id, request_.parent_span_id);
    const std::string name =
        fmt::format("backstop {}", request_.route.empty() ? request_.operation : request_.route);
    begin(span, name, otlp::server_kind, {}, request_.duration);

    // Usage stands on the attempts alone, or a backend would count it twice.
    const Ending ending = ending_of(request_);
    Attributes attributes(span, otlp::span_attributes);
    attributes.integer("http.response.status_code", request_.status);
    attributes.text("backstop.request_id", request_.id);
    attributes.text("backstop.caller_request_id", request_.caller_request_id);
    attributes.text("backstop.dialect", request_.dialect);
    attributes.text("backstop.route", request_.route);
    attributes.text("backstop.model", request_.model);
    attributes.text("backstop.client", request_.client);
    attributes.text("backstop.outcome", name_of(ending));
    attributes.text("backstop.reason", request_.rejected);
    attributes.text("backstop.note", request_.note);
    attributes.text("backstop.failed_items", fmt::to_string(fmt::join(request_.failed_items, ",")));
    if (const auto cost = known_cost(request_)) attributes.real("backstop.total_cost_usd", cost->dollars());

    const AttemptRecord* last_failed = nullptr;
    for (const AttemptRecord& attempt : request_.attempts) {
      if (!attempt.was_called()) write_skip(span, attempt);
      if (attempt.failure && (attempt.was_called() || last_failed == nullptr)) last_failed = &attempt;
    }
    if (ending == Ending::failed && last_failed != nullptr) {
      mark_failed(span, name_of(*last_failed->failure), last_failed->note);
    } else if (ending == Ending::failed || request_.status >= 500) {
      mark_failed(span, request_.rejected.empty() ? name_of(ending) : request_.rejected, "");
    }
  }

  void write_attempt(const AttemptRecord& attempt) {
    pbf_writer span(scope_spans_, otlp::spans);
    add_id(span, otlp::span_id, attempt.span_id);
    add_id(span, otlp::parent_span_id, request_.span_id);
    const std::string_view model = std::string_view(attempt.target).substr(attempt.target.find('/') + 1);
    const std::string_view operation = gen_ai_operation(request_, attempt);
    begin(span, fmt::format("{} {}", operation.empty() ? request_.operation : operation, model),
          otlp::client_kind, attempt.start, attempt.duration);

    Attributes attributes(span, otlp::span_attributes);
    attributes.text("gen_ai.operation.name", operation);
    attributes.text("gen_ai.provider.name", attempt.provider_kind);
    attributes.text("gen_ai.request.model", model);
    attributes.flag("gen_ai.request.stream", request_.stream);
    attributes.text("gen_ai.response.id", attempt.response_id);
    attributes.text("gen_ai.response.model", attempt.response_model);
    if (!attempt.finish_reason.empty())
      attributes.texts("gen_ai.response.finish_reasons", {&attempt.finish_reason, 1});
    attributes.count("http.response.status_code", attempt.status);
    write_usage(attributes, attempt);
    write_story(attributes, attempt);
    if (with_content_) {
      // A part was sent only some of the items.
      if (!attempt.part) attributes.content("gen_ai.input.messages", request_.input_messages);
      attributes.content("gen_ai.output.messages", output_messages(attempt));
    }
    if (attempt.failure) mark_failed(span, name_of(*attempt.failure), attempt.note);
  }

 private:
  void begin(pbf_writer& span, std::string_view name, int kind, Duration start, Duration duration) const {
    add_id(span, otlp::trace_id, request_.trace_id);
    add_text(span, otlp::span_name, name);
    span.add_enum(otlp::span_kind, kind);
    add_time(span, otlp::start_time, start_ + start);
    add_time(span, otlp::end_time, start_ + start + duration);
  }

  void write_skip(pbf_writer& span, const AttemptRecord& attempt) const {
    pbf_writer event(span, otlp::events);
    add_time(event, otlp::event_time, start_ + attempt.start);
    add_text(event, otlp::event_name, "skipped");
    Attributes attributes(event, otlp::event_attributes);
    attributes.text("backstop.target", attempt.target);
    attributes.text("backstop.note", attempt.note);
  }

  static void write_usage(Attributes& attributes, const AttemptRecord& attempt) {
    const cost::Tokens& tokens = attempt.tokens;
    if (tokens.total() > 0) {
      attributes.integer("gen_ai.usage.input_tokens", tokens.input);
      attributes.integer("gen_ai.usage.output_tokens", tokens.output);
    }
    attributes.count("gen_ai.usage.cache_read.input_tokens", tokens.cached_input);
    attributes.count("gen_ai.usage.cache_write.input_tokens", tokens.cache_write);
    attributes.count("gen_ai.usage.reasoning.output_tokens", tokens.reasoning);
    attributes.flag("backstop.tokens_estimated", tokens.estimated);
    if (attempt.cost) attributes.real("backstop.cost_usd", attempt.cost->dollars());
  }

  static void write_story(Attributes& attributes, const AttemptRecord& attempt) {
    attributes.text("backstop.target", attempt.target);
    if (attempt.cure != Cure::none) attributes.text("backstop.cure", name_of(attempt.cure));
    attributes.flag("backstop.delivered", attempt.delivered);
    attributes.flag("backstop.healed", attempt.healed);
    attributes.flag("backstop.cancelled", attempt.cancelled);
    attributes.count("backstop.waited_ms", attempt.waited / std::chrono::milliseconds(1));
    attributes.texts("backstop.adjustments", attempt.adjustments);
    attributes.texts("backstop.schema_paths", shown_paths(attempt));
    if (!attempt.part) return;
    attributes.integer("backstop.part.first_item", static_cast<std::int64_t>(attempt.part->first_item));
    attributes.integer("backstop.part.items", static_cast<std::int64_t>(attempt.part->item_count));
  }

  pbf_writer scope_spans_;
  const RequestRecord& request_;
  WallTime start_;
  bool with_content_;
};

}  // namespace

std::size_t append_spans(std::string& fields, const RequestRecord& request, WallTime end, bool with_content) {
  TraceWriter writer(fields, request, end, with_content);
  writer.write_request();
  std::size_t count = 1;
  for (const AttemptRecord& attempt : request.attempts) {
    if (!attempt.was_called() || attempt.span_id.empty()) continue;
    writer.write_attempt(attempt);
    ++count;
  }
  return count;
}

std::vector<SpanBatch> batches_of(std::string_view fields, std::size_t max_bytes) {
  std::vector<SpanBatch> batches;
  std::size_t start = 0;
  for (protozero::pbf_reader reader(fields.data(), fields.size()); reader.next();) {
    reader.skip();
    const std::size_t size = fields.size() - reader.length() - start;
    if (batches.empty() || batches.back().fields.size() + size > max_bytes)
      batches.push_back({.fields = fields.substr(start, 0)});
    SpanBatch& batch = batches.back();
    batch.fields = {batch.fields.data(), batch.fields.size() + size};
    ++batch.count;
    start += size;
  }
  return batches;
}

std::string export_request(std::string_view fields, const config::Otel& otel) {
  std::string scope_spans;
  {
    pbf_writer message(scope_spans);
    pbf_writer scope(message, otlp::scope);
    add_text(scope, otlp::scope_name, "backstop");
    add_text(scope, otlp::scope_version, BACKSTOP_VERSION);
  }
  scope_spans += fields;

  std::string body;
  {
    pbf_writer request(body);
    pbf_writer resource_spans(request, otlp::request_resource_spans);
    {
      pbf_writer resource(resource_spans, otlp::resource);
      Attributes attributes(resource, otlp::resource_attributes);
      attributes.text("service.name", otel.service_name);
      for (const auto& [key, value] : otel.resource_attributes) {
        if (key != "service.name") attributes.text(key, value);
      }
    }
    resource_spans.add_message(otlp::scope_spans, scope_spans);
  }
  return body;
}

}  // namespace backstop::observe
