#include <array>
#include <cstdint>
#include <cstdlib>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/dialect/dialect.hpp"
#include "backstop/split/batch.hpp"
#include "backstop/split/merge.hpp"

namespace {

using namespace backstop;

void require(bool holds) {
  if (!holds) std::abort();
}

// Every part is JSON, and the part with all the items is the request.
void cut_parts(json::Value body, dialect::Id id, const config::Split& settings) {
  const auto view = dialect::caller_dialect(id).view_request(body);
  if (!view) return;
  const auto batch = split::Batch::find(*view, settings);
  if (!batch) return;
  require(batch->size() > 1);
  json::Document part;
  for (const std::size_t item : {std::size_t{0}, batch->size() / 2, batch->size() - 1})
    require(part.parse(batch->write_part({item, 1})).has_value());
  if (!view->response.schema && view->tools.empty())
    require(batch->write_part({0, batch->size()}) == body.raw());
}

}  // namespace

// The input serves as a prompt, as a request, and as a list of answers.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using config::ItemForm;
  static const std::array<config::Split, 4> forms{{
      {.tag = "item",
       .into = {"r"},
       .key = config::JsonPath{"id"},
       .merge = {{{"a", "n"}, config::MergeRule::sum}}},
      {.items = ItemForm::json},
      {.items = ItemForm::lines, .line_pattern = R"(^\d+\. )"},
      {.items = ItemForm::files, .into = {"r"}, .merge = {{{"a"}, config::MergeRule::join}}},
  }};
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  json::Document prompt;
  require(
      prompt
          .parse(
              R"({"model":"m","response_format":{"type":"json_object"},"messages":[{"role":"user","content":)" +
              json::quote(excerpt(input, size)) + "}]}")
          .has_value());
  json::Document document;
  const bool is_json = document.parse(input).has_value();
  for (const config::Split& settings : forms) {
    cut_parts(prompt.root(), dialect::Id::openai_chat, settings);
    if (!is_json) continue;
    for (const auto id : {dialect::Id::openai_chat, dialect::Id::openai_responses, dialect::Id::gemini,
                          dialect::Id::anthropic})
      cut_parts(document.root(), id, settings);
    const std::vector<json::Value> answers(document.root().begin(), document.root().end());
    split::answers_with_repeated_keys(answers, settings);
    const auto merged = split::merge(answers, settings, split::Disagreement::leave_out);
    require(!merged || json::Document().parse(*merged, 2 * json::default_max_depth).has_value());
  }
  return 0;
}
