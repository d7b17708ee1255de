#include "backstop/dialect/adjustments.hpp"

#include "dialect/common/words.hpp"

namespace backstop::dialect {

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

}  // namespace backstop::dialect
