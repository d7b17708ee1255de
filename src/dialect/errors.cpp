#include "backstop/dialect/errors.hpp"

#include <cctype>

#include "backstop/dialect/dialect.hpp"
#include "dialect/common/decoding.hpp"
#include "dialect/common/words.hpp"
#include "dialect/error_tables.hpp"

namespace backstop::dialect {
namespace {

constexpr std::size_t longest_detail = 1000;
constexpr std::size_t longest_message_read = 4096;

// An error in any provider's shape.
struct ReportedError {
  json::Value object;
  std::string message;
  std::string_view code;  // the most specific word it has
  std::string_view type;
};

json::Value error_object_of(json::Value body) {
  if (body.is_array()) body = body.at(0);
  for (const json::Value object :
       {body["error"], body["base_resp"], body["detail"], body["errors"].at(0), body["Response"]["Error"]}) {
    if (object.is_object()) return object;
  }
  return body["x_groq"]["error"] ? body["x_groq"] : body;
}

ReportedError read_error(json::Value body) {
  const json::Value object = error_object_of(body);
  ReportedError error{.object = object};
  for (const json::Value text : {object["message"], object["Message"], object["error"], object["msg"],
                                 object["status_msg"], object["error_msg"], object["detail"], object}) {
    if (!text) continue;
    error.message = text.is_string() ? text.str() : text.raw();
    break;
  }
  if (const std::string_view upstream = object["metadata"]["raw"].str(); !upstream.empty()) {
    error.message.append(": ").append(upstream);
  }
  error.type = first_known(object["status"].str(), first_known(object["type"].str(), object["__type"].str()));
  error.code = first_known(object["code"].str(), error.type);
  return error;
}

bool is_letter_or_digit_at(std::string_view text, std::size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
}

// Where the quotation that opens at `open` closes, or npos if none opens there. An apostrophe does neither.
std::size_t end_of_quotation(std::string_view text, std::size_t open) {
  if (!contains("'\"`", text.substr(open, 1)) || is_letter_or_digit_at(text, open - 1)) {
    return std::string_view::npos;
  }
  std::size_t close = text.find(text[open], open + 1);
  while (close != std::string_view::npos && is_letter_or_digit_at(text, close + 1)) {
    close = text.find(text[open], close + 1);
  }
  return close;
}

// A message in lower case, without what it quotes, which is the caller's or the model's. Two kinds of
// quotation stay: the path in Google's "at 'tools[0].parameters'", and the message of an error that a
// gateway on the way has wrapped in its own.
std::string own_words(std::string_view message) {
  const std::string text = to_lower(message.substr(0, longest_message_read));
  std::string words = " ";
  bool is_wrapped = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t close = end_of_quotation(text, at);
    if (close == std::string_view::npos || std::exchange(is_wrapped, false)) {
      words += text[at];
      continue;
    }
    const std::string_view quoted = std::string_view(text).substr(at + 1, close - at - 1);
    if (words.ends_with(" at ")) words += quoted;
    is_wrapped = is_one_of(quoted, {"message", "code"}) && text[close + 1] == ':';
    at = close;
  }
  return words + " ";
}

bool says(std::string_view words, std::string_view pattern) {
  while (!pattern.empty()) {
    const std::string_view piece = pattern.substr(0, pattern.find('*'));
    const std::size_t found = words.find(piece);
    if (found == std::string_view::npos) return false;
    words.remove_prefix(found + piece.size());
    pattern.remove_prefix(std::min(pattern.size(), piece.size() + 1));
  }
  return true;
}

bool occurs_in(json::Value request, std::string_view pattern) {
  return says(to_lower(request.key()), pattern) || says(to_lower(request.str()), pattern) ||
         std::ranges::any_of(request, [&](json::Value child) { return occurs_in(child, pattern); });
}

FailureKind kind_of_status(int status) {
  // Flex capacity at Groq, a cancelled call at Google and a model's fault at Bedrock are the server's doing.
  if (status < 400 || status == 408 || status == 409 || status == 424 || status >= 498) {
    return FailureKind::unavailable;
  }
  if (status == 401 || status == 403 || status == 407) return FailureKind::auth;
  if (status == 402) return FailureKind::quota;
  if (status == 404 || status == 410) return FailureKind::not_found;
  return status == 429 ? FailureKind::rate_limited : FailureKind::bad_request;
}

// Only the status of a bad request says so little that any text may overrule it.
bool may_overrule(const ErrorText& row, int status) {
  switch (kind_of_status(status)) {
    case FailureKind::bad_request:
      return true;
    case FailureKind::unavailable:
      return row.kind == FailureKind::context_length || row.kind == FailureKind::malformed_call;
    case FailureKind::rate_limited:
      return row.kind == FailureKind::quota || row.says == "request too large for";
    case FailureKind::not_found:
      return row.says.starts_with("no endpoints found");
    default:
      return row.kind != FailureKind::schema_rejected;
  }
}

const ErrorCode* error_code_for(json::Value error) {
  std::vector<json::Value> codes{error["code"], error["innererror"]["code"], error["details"]["error_code"]};
  for (const json::Value detail : error["details"]) codes.push_back(detail["reason"]);
  codes.insert(codes.end(), {error["type"], error["__type"]});
  for (const json::Value code : codes) {
    const auto row = std::ranges::find(error_codes(), to_lower(code.str()), &ErrorCode::code);
    if (row != error_codes().end()) return &*row;
  }
  return nullptr;
}

// Google words a limit for the day like one for the minute, and even gives it a short delay.
bool is_daily_quota(json::Value error) {
  return std::ranges::any_of(error["details"], [](json::Value detail) {
    return std::ranges::any_of(detail["violations"], [](json::Value violation) {
      return contains(violation["quotaId"].str(), "PerDay");
    });
  });
}

struct Meaning {
  FailureKind kind;
  About about;
};

Meaning meaning_of(int status, const ReportedError& error, json::Value request) {
  const FailureKind by_status = kind_of_status(status);
  const ErrorCode* code = error_code_for(error.object);
  if (code != nullptr &&
      (by_status != FailureKind::unavailable || code->kind == FailureKind::context_length)) {
    return {code->kind, code->about};
  }
  if (const ErrorText* text = error_text_for(status, error.message)) {
    const bool is_about_account = text->kind == FailureKind::auth || text->kind == FailureKind::quota;
    const bool may_echo = by_status == FailureKind::bad_request || status == 403;
    if (!is_about_account || !may_echo || !occurs_in(request, text->says)) return {text->kind, text->about};
  }
  if (is_daily_quota(error.object)) return {FailureKind::quota, About::key};
  // A 403 is as often about one model or file as about the key.
  return {by_status, status == 401 || status == 402 || status == 429 ? About::key : About::request};
}

Failure failure_of(int status, const ReportedError& error, json::Value request = {}) {
  constexpr std::size_t longest_word = 100;
  const Meaning meaning = meaning_of(status, error, request);
  // OpenRouter passes on what a provider said about OpenRouter's own key.
  const bool is_passed_on = static_cast<bool>(error.object["metadata"]["provider_name"]);
  Failure failure{.kind = meaning.kind,
                  .detail = excerpt(error.message, longest_detail),
                  .status = status,
                  .code = excerpt(error.code, longest_word),
                  .param = excerpt(error.object["param"].str(), longest_word),
                  .about_key = meaning.about == About::key && !is_passed_on};
  for (const json::Value detail : error.object["details"]) {
    if (const json::Value delay = detail["retryDelay"]) failure.retry_after = parse_duration(delay.str());
  }
  if (failure.detail.empty()) failure.detail = "the provider answered with status " + std::to_string(status);
  return failure;
}

// The status that an error inside a 200 would have had outside, if it shows.
std::optional<int> implied_status(const ReportedError& error) {
  static constexpr Named<int> minimax_codes[] = {{"1002", 429}, {"1004", 401}, {"1008", 402}, {"1039", 429},
                                                 {"2013", 400}, {"2049", 401}, {"2056", 402}};
  static constexpr Named<int> zhipu_codes[] = {{"1113", 402}, {"1302", 429}, {"1303", 429}, {"1305", 429}};
  if (const int status = look_up(minimax_codes, error.object["status_code"].raw(), 0)) return status;
  if (const int status = look_up(zhipu_codes, error.code, 0)) return status;
  for (const json::Value number : {error.object["code"], error.object["status_code"], error.object["status"],
                                   error.object["http_code"]}) {
    const auto status = number.is_string() ? parse_integer(number.str()) : number.integer();
    if (status == 449) return 429;  // iFlow's number for it
    if (status && *status >= 400 && *status < 600) return static_cast<int>(*status);
  }
  const std::string words = to_lower(concat({error.code, " ", error.type}));
  if (contains_any(words, {"rate_limit", "ratelimit", "slow_down", "too_many_requests", "resource_exhausted",
                           "throttling", "modelnotready", "insufficient_quota"})) {
    return 429;
  }
  if (contains_any(words, {"authentication", "unauthenticated"})) return 401;
  if (contains_any(words, {"permission", "accessdenied"})) return 403;
  if (contains_any(words, {"overloaded", "unavailable"})) return 503;
  if (contains_any(words, {"server", "api_error", "internal", "timeout"})) return 500;
  if (contains_any(words, {"invalid_request", "validationexception"})) return 400;
  if (contains_any(own_words(error.message), {"rate limit", "too many requests"})) return 429;
  return std::nullopt;
}

}  // namespace

const ErrorText* error_text_for(int status, std::string_view message) {
  const std::string words = own_words(message);
  const auto row = std::ranges::find_if(error_texts(), [&](const ErrorText& each) {
    return may_overrule(each, status) && says(words, each.says);
  });
  return row == error_texts().end() ? nullptr : &*row;
}

Failure classify_error(int status, std::string_view body, json::Value request) {
  json::Document document;
  if (const auto root = document.parse(body)) return failure_of(status, read_error(*root), request);
  const std::string text = excerpt(trim(body), longest_detail);
  // A web page from a proxy on the way says nothing that its status does not.
  if (text.starts_with('<')) return failure_of(status, {});
  return failure_of(status, {.message = text}, request);
}

Failure classify_error(int status, std::string_view body) { return classify_error(status, body, {}); }

Failure failure_inside(json::Value carrier, bool after_output) {
  const ReportedError error = read_error(carrier);
  const std::optional<int> status = implied_status(error);
  Failure failure = failure_of(status.value_or(400), error);
  // Unless the provider says so at once, the request is not what is wrong: it was taken with a 200.
  if ((failure.kind == FailureKind::bad_request && (after_output || !status)) ||
      (failure.kind == FailureKind::schema_rejected && after_output)) {
    failure.kind = FailureKind::unavailable;
    failure.status = 0;
  }
  return failure;
}

}  // namespace backstop::dialect
