// What is restored from a stream does not depend on where its pieces end. Of a valid answer in the form
// that was sent, it is the beginning of what the whole is restored to.
#include "backstop/schema/stream_restorer.hpp"

#include <array>

#include "backstop/core/text.hpp"
#include "backstop/schema/check.hpp"
#include "schema_input.hpp"

namespace backstop::schema {
namespace {

// A fuzzer seldom writes a schema that is reshaped and also an answer to it, so a short first line picks one.
constexpr auto reshaped_schemas = std::to_array<std::string_view>({
    R"({"type":"array","items":{"properties":{"a":{"type":"string"},"b":{"type":["number","null"]}}}})",
    R"({"type":"object","additionalProperties":{"type":"object","additionalProperties":{"type":"integer"}}})",
    R"({"properties":{"a":{},"b":{"prefixItems":[{"type":"string"},{"type":"number"}]}},"required":["a"]})",
    R"({"anyOf":[{"properties":{"a":{"type":"string"}}},{"properties":{"b":{"$ref":"#"}},"required":["b"]}]})",
});

bool is_valid_as_written(const Verdict& verdict) {
  return verdict.status == Verdict::Status::valid && !verdict.healed;
}

std::string restored_in_pieces(const Cleaned& sent, std::string_view output, std::size_t piece_size) {
  StreamRestorer restorer(sent.reshaping);
  std::string restored;
  for (std::size_t at = 0; at < output.size(); at += piece_size)
    restored += restorer.feed(output.substr(at, piece_size));
  return restored;
}

}  // namespace
}  // namespace backstop::schema

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using namespace backstop;
  using namespace backstop::schema;
  const fuzz::SchemaInput input(data, size);
  const std::string_view text =
      input.schema.size() < reshaped_schemas.size() ? reshaped_schemas.at(input.schema.size()) : input.schema;
  const std::string_view output = trim(input.output);
  const auto original = Schema::compile(text, Syntax::json_schema, Use::response);
  for (const Profile profile : {Profile::gemini_openapi, Profile::openai_strict, Profile::anthropic}) {
    const Cleaned& sent = original->cleaned({.profile = profile, .strict = true});
    if (!sent.reshaping) continue;
    const std::string streamed = restored_in_pieces(sent, output, 1 + size % 7);
    fuzz::require(streamed == restored_in_pieces(sent, output, output.size()));

    // Gemini's typed form is no JSON Schema.
    if (profile == Profile::gemini_openapi) continue;
    const auto form = Schema::compile(sent.text, Syntax::json_schema, Use::response);
    const Verdict verdict = check(output, original.get(), &sent);
    if (!is_valid_as_written(verdict) || !is_valid_as_written(check(output, form.get(), nullptr))) continue;
    fuzz::require(verdict.replacement.value_or(std::string(output)).starts_with(streamed));
  }
  return 0;
}
