#include "backstop/dialect/adjustments.hpp"

#include "backstop/dialect/request.hpp"
#include "dialect/common/words.hpp"
#include "dialect/gemini/fields.hpp"

namespace backstop::dialect {
namespace {

bool has_grammar(json::Value tool) {
  return (tool["custom"] ? tool["custom"] : tool)["format"]["type"].str() == "grammar" ||
         std::ranges::any_of(tool["tools"], has_grammar);
}

}  // namespace

std::vector<std::string_view> Adjustments::phrases() const {
  static constexpr Named<Setting> setting_phrases[] = {
      {"temperature left out", Setting::temperature},
      {"top_p left out", Setting::top_p},
      {"top_k left out", Setting::top_k},
      {"seed left out", Setting::seed},
      {"stop sequences left out", Setting::stop},
      {"reasoning setting left out", Setting::reasoning},
      {"penalties left out", Setting::penalties},
      {"stop sequences applied by Backstop", Setting::some_stops},
      {"forced tool asked for in words", Setting::forced_tool},
      {"strict tools left out", Setting::strict_tools},
      {"parallel_tool_calls left out", Setting::parallel_calls},
      {"cache marks left out", Setting::cache_marks},
      {"hints left out", Setting::hints},
  };
  static constexpr Named<Mend> mend_phrases[] = {
      {"built-in tools left out", Mend::builtin_tools_left_out},
      {"tool names changed", Mend::names_changed},
      {"history mended", Mend::history_mended},
      {"token limit lowered", Mend::limit_lowered},
      {"safety settings left out", Mend::safety_settings_left_out},
      {"tool grammar asked for in words", Mend::grammar_in_words},
  };
  std::vector<std::string_view> found;
  for (const auto& [phrase, setting] : setting_phrases) {
    if (left_out.has(setting)) found.push_back(phrase);
  }
  for (const auto& [phrase, mend] : mend_phrases) {
    if (mends.has(mend)) found.push_back(phrase);
  }
  return found;
}

void note_untranslated(const RequestView& request, const Changes& changes) {
  const auto blocks_something = [](json::Value setting) {
    return !is_one_of(setting["threshold"].str(), {"BLOCK_NONE", "OFF"});
  };
  if (std::ranges::any_of(gemini::field(request.body, "safetySettings"), blocks_something)) {
    changes.note(Mend::safety_settings_left_out);
  }
  if (std::ranges::any_of(request.body["tools"], has_grammar)) changes.note(Mend::grammar_in_words);
}

}  // namespace backstop::dialect
