#include "backstop/inspect/repair.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::inspect {
namespace {

constexpr std::size_t most_output_shown = 6000;
constexpr std::size_t most_errors_shown = 4;

std::string output_of(const dialect::Choice& choice) {
  std::string output;
  for (const dialect::Part& part : choice.parts) {
    if (part.kind == dialect::PartKind::text || part.kind == dialect::PartKind::refusal) output += part.text;
    if (part.kind != dialect::PartKind::call) continue;
    output += fmt::format("{}Call of the tool {} with the arguments: {}", output.empty() ? "" : "\n",
                          part.name, part.text);
  }
  return output;
}

}  // namespace

std::string output_of(const dialect::Reply& reply) {
  std::string output;
  for (const dialect::Choice& choice : reply.choices)
    output.append(output.empty() ? "" : "\n") += output_of(choice);
  return output;
}

dialect::Changes::Repair repair_turn(const dialect::Reply& reply, const Finding& finding,
                                     std::string_view error_body) {
  std::vector<schema::Violation> errors = finding.violations;
  if (errors.empty()) errors.push_back({"$", finding.failure->detail});
  std::ranges::sort(errors, {},
                    [](const schema::Violation& error) { return std::tie(error.path, error.message); });
  errors.resize(std::min(errors.size(), most_errors_shown));

  std::string complaint = "That reply could not be used:\n";
  for (const schema::Violation& error : errors)
    complaint += fmt::format("- {}: {}\n", error.path, error.message);
  complaint += finding.in_calls
                   ? "No tool was run. Make every tool call again, with these errors corrected."
                   : "Give the whole answer again, with these errors corrected and nothing else added.";
  std::string output = output_of(reply);
  // Groq reports bad output as an error that holds it.
  if (json::Document error; output.empty() && error.parse(error_body))
    output = error.root()["error"]["failed_generation"].str();
  return {std::string(trim(last_characters(output, most_output_shown))), std::move(complaint)};
}

}  // namespace backstop::inspect
