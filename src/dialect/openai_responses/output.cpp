#include "dialect/openai_responses/output.hpp"

#include "dialect/common/signature.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/write_error.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/openai_responses/dialect.hpp"
#include "dialect/openai_responses/stowed_items.hpp"

namespace backstop::dialect::openai_responses {
namespace {

std::string_view incomplete_reason(Finish finish) {
  static constexpr Named<Finish> reasons[] = {
      {"max_output_tokens", Finish::length}, {"max_output_tokens", Finish::context_full},
      {"max_output_tokens", Finish::paused}, {"max_output_tokens", Finish::repetition},
      {"content_filter", Finish::filtered},  {"content_filter", Finish::refusal}};
  return name_in(reasons, finish, "error");
}

void write_usage(json::Writer& out, const Usage& usage) {
  out.begin_object().key("input_tokens").integer(usage.input);
  out.key("input_tokens_details").begin_object().key("cached_tokens").integer(usage.cached);
  out.key("cache_write_tokens")
      .integer(usage.cache_written)
      .end_object()
      .key("output_tokens")
      .integer(usage.output);
  out.key("output_tokens_details")
      .begin_object()
      .key("reasoning_tokens")
      .integer(usage.reasoning)
      .end_object();
  out.key("total_tokens").integer(usage.input + usage.output).end_object();
}

std::string_view status_of(const ResponseObject& response) {
  if (response.error) return "failed";
  if (response.choice == nullptr) return "in_progress";
  return is_complete(*response.choice) ? "completed" : "incomplete";
}

}  // namespace

OutputItem::OutputItem(Part from, Id from_dialect, const RequestView& request)
    : part(std::move(from)), origin(from_dialect) {
  static constexpr Named<PartKind> prefixes[] = {
      {"fc", PartKind::call}, {"rs", PartKind::reasoning}, {"ig", PartKind::media}};
  if (part.commentary) part.kind = PartKind::text;
  const bool is_call = part.kind == PartKind::call;
  if (origin == Id::openai_responses) id = is_call ? std::exchange(part.signature, {}) : part.id;
  if (is_call) {
    DeclaredCall call = as_declared(part.name, part.text, request);
    part.name = std::move(call.name);
    part.text = std::move(call.input);
    space = call.space;
    custom = call.custom;
  }
  if (id.empty()) id = invented_id(custom ? "ctc" : name_in(prefixes, part.kind, "msg"));
  if (is_call && (origin != Id::openai_responses || part.id.empty())) part.id = portable_call_id(part.id);
}

void OutputItem::write_content(json::Writer& out, bool whole) const {
  const std::string_view content = whole ? part.text : std::string_view();
  out.begin_object().key("type");
  if (part.kind == PartKind::reasoning) {
    out.string("summary_text").key("text").string(content);
  } else if (part.kind == PartKind::refusal) {
    out.string("refusal").key("refusal").string(content);
  } else {
    out.string("output_text")
        .key("text")
        .string(content)
        .key("annotations")
        .raw("[]")
        .key("logprobs")
        .raw("[]");
  }
  out.end_object();
}

void OutputItem::write(json::Writer& out, bool whole) const {
  if (part.kind == PartKind::opaque) {
    out.raw(part.text);
    return;
  }
  out.begin_object().key("id").string(id).key("type");
  if (part.kind == PartKind::reasoning) {
    out.string("reasoning").key("summary").begin_array();
    if (whole && !part.text.empty()) write_content(out, whole);
    out.end_array();
    if (whole)
      out.string_if("encrypted_content", signature_for(Id::openai_responses, signature_of(part, origin)));
    out.end_object();
    return;
  }
  if (part.kind == PartKind::call) {
    out.string(custom ? "custom_tool_call" : "function_call").key("call_id").string(part.id);
    out.key("name").string(part.name).string_if("namespace", space);
    out.key(custom ? "input" : "arguments").string(whole ? part.text : std::string_view());
    if (origin != Id::openai_responses)
      write_call_signature(out, Id::openai_responses, origin, part.signature);
  } else if (part.kind == PartKind::media) {
    out.string("image_generation_call").key("result").string(whole ? part.text : std::string_view());
  } else {
    out.string("message").string_if("phase", part.commentary ? "commentary" : "");
    out.key("role").string("assistant").key("content").begin_array();
    if (!earlier_content.empty()) out.raw(earlier_content);
    if (whole) write_content(out, whole);
    out.end_array();
  }
  out.key("status").string(!whole ? "in_progress" : cut_off ? "incomplete" : "completed").end_object();
}

std::string OutputItem::text() const {
  std::string json;
  json::Writer out(json);
  write(out, true);
  return json;
}

bool OutputItem::needs_stowing() const {
  if (origin == Id::openai_responses) return false;
  return part.kind == PartKind::text || part.kind == PartKind::refusal ||
         (part.kind == PartKind::reasoning && (!part.signature.empty() || origin == Id::openai_chat));
}

std::string response_id(std::string_view providers, Id origin) {
  return origin == Id::openai_responses && !providers.empty() ? std::string(providers) : invented_id("resp");
}

bool is_complete(const Choice& choice) {
  const bool says_refusal =
      std::ranges::find(choice.parts, PartKind::refusal, &Part::kind) != choice.parts.end();
  return choice.finish == Finish::stop || choice.finish == Finish::tool_calls ||
         (choice.finish == Finish::refusal && says_refusal);
}

void write_response(json::Writer& out, const ResponseObject& response, const RequestView& request) {
  // What a response repeats of its request, and the value of each where the request is silent.
  static constexpr Named<std::string_view> echoed[] = {{"instructions", "null"},
                                                       {"max_output_tokens", "null"},
                                                       {"metadata", "{}"},
                                                       {"parallel_tool_calls", "true"},
                                                       {"temperature", "null"},
                                                       {"text", R"({"format":{"type":"text"}})"},
                                                       {"tool_choice", R"("auto")"},
                                                       {"tools", "[]"},
                                                       {"top_p", "null"}};
  const Choice* choice = response.choice;
  out.begin_object().key("id").string(response.id).key("object").string("response");
  out.key("created_at")
      .integer(response.created)
      .key("model")
      .string(first_known(response.model, request.model));
  out.key("status").string(status_of(response)).key("error").value(response.error).key("incomplete_details");
  if (choice != nullptr && !is_complete(*choice)) {
    out.begin_object().key("reason").string(incomplete_reason(choice->finish)).end_object();
  } else {
    out.null();
  }
  out.key("output").begin_array().raw(response.output).end_array().key("usage");
  if (choice == nullptr) {
    out.null();
  } else if (response.providers_usage.empty()) {
    write_usage(out, response.usage);
  } else {
    out.raw(response.providers_usage);
  }
  for (const auto& [key, otherwise] : echoed) {
    if (const json::Value value = request.body[key]) {
      out.key(key).compact(value);
    } else {
      out.key(key).raw(otherwise);
    }
  }
  out.key("store").boolean(!is_invented_id(response.id) && !request.body["store"].is_false()).end_object();
}

std::string Dialect::write_reply(const Reply& reply, const RequestView& request) const {
  static const Choice nothing;
  const Choice& choice = reply.choices.empty() ? nothing : reply.choices.front();
  std::string output;
  json::Writer items(output);
  for (const Part& part : choice.parts) {
    if (!makes_item(part, part.kind, reply.origin)) continue;
    OutputItem item(part, reply.origin, request);
    item.cut_off = !is_complete(choice) && &part == &choice.parts.back();
    if (request.refers_to_items && item.needs_stowing())
      item.id = stowing_id(item.id, concat({"[", item.text(), "]"}));
    item.write(items, true);
  }
  std::string body;
  json::Writer out(body);
  write_response(
      out, {response_id(reply.id, reply.origin), reply.model, unix_time(), output, &choice, reply.usage},
      request);
  return body;
}

std::string Dialect::write_error(const ErrorReply& error) const {
  return error_body(Id::openai_responses, error);
}

}  // namespace backstop::dialect::openai_responses
