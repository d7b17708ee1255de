#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/schema/check.hpp"
#include "schema_input.hpp"

// Any schema gives a verdict in words that are valid JSON text, and no value satisfies both it and its
// negation.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using namespace backstop;
  using fuzz::require;
  const fuzz::SchemaInput input(data, size);
  const auto compile = [](std::string_view text) {
    return schema::Schema::compile(text, schema::Syntax::json_schema, schema::Use::response);
  };
  const auto positive = compile(input.schema);
  json::Document document;
  for (const auto& unchecked : positive->unchecked())
    require(document.parse(json::quote(unchecked.reason)).has_value());

  const schema::Verdict verdict = schema::check(input.output, positive.get(), nullptr);
  require((verdict.status == schema::Verdict::Status::valid) == verdict.violations.empty());
  for (const schema::Violation& violation : verdict.violations) {
    require(violation.path.starts_with('$') && violation.message.starts_with("expected "));
    require(document.parse(json::quote(violation.path + violation.message)).has_value());
  }
  if (verdict.status != schema::Verdict::Status::valid) return 0;
  const auto value = document.parse(verdict.replacement.value_or(input.output));
  require(value && positive->validate(*value).empty());

  // References and drafts are read from the root, which the negation moves.
  if (!positive->unchecked().empty() || contains(input.schema, "$") || contains(input.schema, "\\u"))
    return 0;
  const auto negative = compile("{\"not\":" + std::string(positive->root().raw()) + "}");
  require(!negative->unchecked().empty() || !negative->validate(*value).empty());
  return 0;
}
