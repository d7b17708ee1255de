#include "backstop/schema/check.hpp"

#include "backstop/core/json_splice.hpp"
#include "backstop/core/text.hpp"
#include "schema/healing/heal.hpp"
#include "schema/healing/latex.hpp"
#include "schema/restoring/reshaping.hpp"

namespace backstop::schema {
namespace {

// The object or array that a string holds as JSON text.
std::optional<std::string> decoded_container(json::Value string) {
  json::Document inner;
  const auto value = inner.parse(string.str());
  if (!value || (!value->is_object() && !value->is_array())) return std::nullopt;
  return std::string(value->raw());
}

// What a string holds, if that is an object, an array, or exactly a number or a boolean. "007" is no number,
// and a long run of digits is an identifier that the caller's parser would round.
std::optional<std::string> unquoted(json::Value string) {
  constexpr std::size_t longest_exact_number = 15;
  // Qwen and GLM quote Python's booleans.
  if (string.str() == "True" || string.str() == "False") return to_lower(string.str());
  json::Document inner;
  const auto value = inner.parse(string.str());
  if (!value || value->is_string() || value->is_null()) return std::nullopt;
  if (value->is_number() && (value->raw() != string.str() || value->raw().size() > longest_exact_number)) {
    return std::nullopt;
  }
  return std::string(value->raw());
}

// `value` with its needlessly quoted parts unquoted, if that makes it valid.
std::optional<std::string> valid_once_decoded(json::Value value, Findings findings, const Schema& schema) {
  constexpr int most_rounds = 4;
  json::Document document;
  for (int round = 0; round < most_rounds; ++round) {
    json::Splice splice;
    for (const json::Value string : findings.misplaced_strings) {
      if (auto decoded = unquoted(string)) splice.replace(string, std::move(*decoded));
    }
    if (splice.empty() || !document.adopt(splice.apply(value))) break;
    value = document.root();
    findings = schema.examine(value);
    if (findings.violations.empty()) return document.release_text();
  }
  return std::nullopt;
}

// Restores and validates JSON that parses.
Verdict judge(json::Value value, const Schema* schema, const Reshaping* reshaping) {
  Verdict verdict;
  json::Document restored;
  if (reshaping != nullptr) {
    auto [text, fault] = reshaping->restore(value);
    // A provider that does not enforce schemas may answer in the caller's form, which needs no undoing.
    if ((text || fault) && schema != nullptr && !reshaping->is_in_sent_form(value) &&
        schema->validate(value).empty()) {
      return verdict;
    }
    if (text && !fault) {
      const auto root = restored.parse(*text);
      if (!root) fault = Violation{"$", "expected JSON, but " + root.error().message, "$"};
      value = restored.root();
    }
    if (fault) return {.status = Verdict::Status::invalid_json, .violations = {std::move(*fault)}};
    verdict.replacement = std::move(text);
  }
  if (schema == nullptr) return verdict;
  Findings findings = schema->examine(value);
  if (findings.violations.empty()) return verdict;
  if (auto decoded = valid_once_decoded(value, findings, *schema))
    return {.replacement = std::move(decoded), .healed = true};
  verdict.status = Verdict::Status::violation;
  verdict.violations = std::move(findings.violations);
  return verdict;
}

Verdict as_healed(Verdict verdict, json::Document& healed) {
  verdict.healed = true;
  if (!verdict.replacement) verdict.replacement = healed.release_text();
  return verdict;
}

}  // namespace

Verdict check(std::string_view output, const Schema* schema, const Cleaned* sent) {
  // Most replies are small, and parse into memory that is already there.
  thread_local json::Document reused;
  json::Document own;
  json::Document& document = output.size() <= 256 * 1024 ? reused : own;

  constexpr std::size_t work_per_byte = 6;
  count_work(500 + work_per_byte * output.size());
  const auto parsed = document.parse(output);
  const std::optional<std::string> with_latex = parsed ? with_latex_escaped(output) : std::nullopt;
  if (with_latex) {
    document.parse(*with_latex);
    Verdict verdict = judge(document.root(), schema, sent == nullptr ? nullptr : sent->reshaping.get());
    if (verdict.status == Verdict::Status::valid) return as_healed(std::move(verdict), document);
    document.parse(output);
  }
  if (!parsed) {
    std::optional<std::string> healed = heal(output);
    if (!healed || !document.adopt(std::move(*healed))) {
      return {
          .status = Verdict::Status::invalid_json,
          .violations = {
              {"$", "expected one whole JSON value and nothing else, but " + parsed.error().message, "$"}}};
    }
  }
  const Reshaping* reshaping = sent == nullptr ? nullptr : sent->reshaping.get();
  Verdict verdict = judge(document.root(), schema, reshaping);
  if (verdict.replacement && reshaping != nullptr) {
    // A stream has sent the white space before the value by now.
    verdict.replacement->insert(0, std::string_view(document.text().begin(), document.root().raw().begin()));
  }

  const bool json_mode = schema == nullptr && sent == nullptr;
  if (document.root().is_string() && (verdict.status != Verdict::Status::valid || json_mode)) {
    json::Document inner;
    if (auto decoded = decoded_container(document.root()); decoded && inner.adopt(std::move(*decoded))) {
      return as_healed(judge(inner.root(), schema, reshaping), inner);
    }
  }
  return parsed ? std::move(verdict) : as_healed(std::move(verdict), document);
}

}  // namespace backstop::schema
