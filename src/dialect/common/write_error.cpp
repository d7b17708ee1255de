#include "dialect/common/write_error.hpp"

#include "backstop/core/json_writer.hpp"
#include "dialect/common/overflow_words.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect {
namespace {

bool is_overflow(const ErrorReply& error) { return error.code == name_of(FailureKind::context_length); }

std::string message_for(Id caller, const ErrorReply& error) {
  if (!is_overflow(error)) return error.message;
  const std::string words = overflow_words(caller, error.message);
  return concat({words, words.ends_with('.') ? " " : ". ", error.message});
}

// `own` is the error object of the provider whose error is being returned, if it has the caller's dialect.
void write_openai_members(json::Writer& out, Id caller, const ErrorReply& error, json::Value own) {
  static constexpr Named<int> types[] = {
      {"authentication_error", 401}, {"permission_error", 403}, {"rate_limit_error", 429}};
  out.key("type").string(
      name_in(types, error.status, error.status >= 500 ? "server_error" : "invalid_request_error"));
  std::string_view param = error.param;
  // Agents act on the provider's codes, and on Azure's filter results.
  std::string_view code = first_known(own["code"].str(), error.code);
  if (is_overflow(error)) {
    param = caller == Id::openai_chat ? "messages" : "input";
    code = "context_length_exceeded";
  }
  out.key("param").raw(param.empty() ? "null" : json::quote(param)).key("code").string(code);
  for (const json::Value member : own.is_object() ? own : json::Value()) {
    if (!is_one_of(member.key(), {"message", "type", "param", "code", "attempts"}))
      out.key(member.key()).compact(member);
  }
}

void write_anthropic_members(json::Writer& out, const ErrorReply& error) {
  static constexpr Named<int> types[] = {{"authentication_error", 401}, {"billing_error", 402},
                                         {"permission_error", 403},     {"not_found_error", 404},
                                         {"request_too_large", 413},    {"rate_limit_error", 429},
                                         {"overloaded_error", 503},     {"timeout_error", 504}};
  out.key("type").string(
      name_in(types, error.status, error.status >= 500 ? "api_error" : "invalid_request_error"));
  out.key("code").string(error.code).string_if("param", error.param);
}

void write_gemini_members(json::Writer& out, const ErrorReply& error) {
  static constexpr Named<int> statuses[] = {{"UNAUTHENTICATED", 401},    {"PERMISSION_DENIED", 403},
                                            {"NOT_FOUND", 404},          {"FAILED_PRECONDITION", 422},
                                            {"RESOURCE_EXHAUSTED", 429}, {"INTERNAL", 500},
                                            {"DEADLINE_EXCEEDED", 504}};
  out.key("code").integer(error.status);
  out.key("status").string(
      name_in(statuses, error.status, error.status >= 500 ? "UNAVAILABLE" : "INVALID_ARGUMENT"));
  out.key("details").begin_array().begin_object();
  out.key("@type").string("type.googleapis.com/google.rpc.ErrorInfo");
  out.key("reason").string(error.code).key("domain").string("backstop").end_object().end_array();
}

}  // namespace

std::string error_body(Id caller, const ErrorReply& error) {
  std::string body;
  json::Writer out(body);
  json::Document document;
  out.begin_object();
  if (caller == Id::anthropic) out.key("type").string("error");
  out.key("error").begin_object().key("message").string(message_for(caller, error));
  if (caller == Id::anthropic) {
    write_anthropic_members(out, error);
  } else if (caller == Id::gemini) {
    write_gemini_members(out, error);
  } else {
    const json::Value own = document.parse(error.original) ? document.root()["error"] : json::Value();
    write_openai_members(out, caller, error, own);
  }
  if (!error.attempts.empty()) out.key("attempts").raw(error.attempts);
  if (document.parse(error.members, deepest_output)) {
    for (const json::Value member : document.root()) out.key(member.key()).compact(member);
  }
  out.end_object().end_object();
  return body;
}

}  // namespace backstop::dialect
