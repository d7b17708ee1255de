#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

namespace backstop::schema {

struct HostileCase {
  std::string name;
  std::string schema;
  std::string output;
  std::string answer;  // part of the refusal or the fault; empty if the output is valid
};

// `text` for each number below `count`, which stands for {0}, with the next for {1}.
inline std::string numbered(std::string_view text, int count, std::string_view separator = ",") {
  std::string result;
  for (int i = 0; i < count; ++i) {
    result += fmt::format("{}{}", i == 0 ? "" : separator, fmt::format(fmt::runtime(text), i, i + 1));
  }
  return result;
}

inline constexpr std::size_t hostile_case_count = 20;

inline std::vector<HostileCase> hostile_cases() {
  const auto chain = [](std::string link, int length) {
    for (std::size_t at = 0; (at = link.find("NEXT")) != std::string::npos;) {
      link.replace(at, 4, R"({{"$ref":"#/$defs/d{1}"}})");
    }
    return fmt::format(R"({{"$ref":"#/$defs/d0","$defs":{{{},"d{}":{{"type":"integer"}}}}}})",
                       numbered(R"("d{0}":)" + link, length), length);
  };
  const auto nested = [](std::string_view open, std::string_view inside, std::string_view close, int depth) {
    return numbered(open, depth, "") + std::string(inside) + numbered(close, depth, "");
  };
  const auto letters = [](std::size_t count, const std::string& tail) {
    return '"' + std::string(count, 'a') + tail + '"';
  };
  const std::string too_much = "too much work";
  return {
      {"reference to itself", R"({"$ref":"#"})", "1", "remove the cycle"},
      {"cycle through allOf and not", R"({"allOf":[{"not":{"$ref":"#"}}]})", "1", "remove the cycle"},
      {"2^60 paths through allOf", chain(R"({{"allOf":[NEXT,NEXT]}})", 60), "1", ""},
      {"2^60 paths through anyOf", chain(R"({{"anyOf":[NEXT,NEXT]}})", 60), "null", "found null"},
      {"3^40 paths through properties", chain(R"({{"properties":{{"a":NEXT,"b":NEXT,"c":NEXT}}}})", 40), "{}",
       ""},
      {"2^60 paths with unevaluatedProperties",
       chain(R"({{"anyOf":[NEXT,NEXT],"unevaluatedProperties":false}})", 60), R"({"a":1})",
       "found an object"},
      {"10,000 references in a row", chain("NEXT", 10'000), "1", "chain of over 200"},
      {"10,000 levels through references", chain(R"({{"items":NEXT}})", 10'000), "[[[]]]", ""},
      {"a schema 10,000 deep", nested(R"({{"items":)", "{}", "}}", 10'000), "1", "nests deeper"},
      {"a value 10,000 deep", R"({"items":{"$ref":"#"}})", nested("[", "", "]", 10'000), "nests deeper"},
      {"a recursive union 250 deep",
       R"({"anyOf":[{"items":{"$ref":"#"},"minItems":2},{"type":"array","items":{"$ref":"#"},"uniqueItems":true}],"type":"array"})",
       nested("[", "1", "]", 250), "expected"},
      {"100 references at each of 250 levels",
       R"({"$ref":"#/$defs/d0","$defs":{)" + numbered(R"("d{0}":{{"$ref":"#/$defs/d{1}"}})", 100) +
           R"(,"d100":{"items":{"$ref":"#"}}}})",
       nested("[", "", "]", 250), too_much},
      {"exponential backtracking", R"({"pattern":"^(a+)+$"})", letters(50, "!"), too_much},
      {"backtracking under not", R"({"not":{"pattern":"^(a|aa)+$"}})", letters(90, "!"), too_much},
      {"a quadratic search of 100 KB", R"({"pattern":"[a-z]+[0-9]"})", letters(100'000, ""), too_much},
      {"a group repeated over 100 KB", R"({"pattern":"^(a|b)*$"})", letters(100'000, ""), ""},
      {"2,000 patterns that compile large",
       R"({"anyOf":[)" + numbered(R"({{"pattern":"(ab){{2000}}{0}"}})", 2000) + "]}", "1",
       "too many large ones"},
      {"20,000 unique items", R"({"uniqueItems":true})", "[" + numbered("{0}", 20'000) + "]", ""},
      {"10,000 choices for 10,000 items", R"({"items":{"enum":[)" + numbered(R"("v{0}")", 10'000) + "]}}",
       "[" + numbered(R"("v{0}")", 10'000) + "]", ""},
      {"6,000 required properties",
       R"({"properties":{)" + numbered(R"("p{0}":{{"type":"null"}})", 6000) + R"(},"required":[)" +
           numbered(R"("p{0}")", 6000) + "]}",
       "{" + numbered(R"("p{0}":null)", 6000) + "}", ""},
  };
}

}  // namespace backstop::schema
