#include "backstop/dialect/restoration.hpp"

#include <algorithm>

#include "backstop/dialect/dialect.hpp"
#include "dialect/common/names.hpp"
#include "dialect/common/settings.hpp"

namespace backstop::dialect {
namespace {

bool forbids_parallel_calls(json::Value request) {
  return request["parallel_tool_calls"].is_false() ||
         request["tool_choice"]["disable_parallel_tool_use"].is_true();
}

// The model makes the others again once it has the result of the first.
bool keep_first_call(Choice& choice) {
  std::size_t calls = 0;
  for (Part& part : choice.parts) {
    if (part.kind == PartKind::call && !part.incomplete) part.incomplete = ++calls > 1;
  }
  return calls > 1;
}

}  // namespace

Restoration::Restoration(const RequestView& request, const Changes& changes, Id target) {
  const bool translated = needs_translation(request, target, changes.quirks);
  if (translated || changes.quirks.plain_tool_names) {
    for (const ToolView& tool : request.tools) {
      if (!is_plain_tool_name(tool.name)) tools_.emplace(plain_tool_name(tool.name), tool.name);
    }
  }
  if (changes.quirks.plain_parameter_names) {
    for (const ToolView& tool : request.tools) {
      for_each_odd_parameter(tool.parameters.schema, [&](json::Value property) {
        parameters_.emplace(plain_parameter_name(property.key()), property.key());
      });
    }
  }
  stops_ = unsent_stops(request, changes, target);
  const bool lacks_flag =
      target == Id::gemini || target == Id::bedrock || changes.quirks.lacks(Setting::parallel_calls);
  one_call_ = lacks_flag && forbids_parallel_calls(request.body);
}

bool Restoration::apply(Reply& reply) const {
  if (empty()) return false;
  bool changed = false;
  for (Choice& choice : reply.choices) {
    changed |= cut_at_stop(choice);
    if (one_call_) changed |= keep_first_call(choice);
    for (Part& part : choice.parts) changed |= restore_call(part);
  }
  return changed;
}

std::string_view Restoration::callers_name(std::string_view tool) const {
  const auto found = tools_.find(std::string(tool));
  return found == tools_.end() ? tool : found->second;
}

bool Restoration::restore_call(Part& call) const {
  if (call.kind != PartKind::call) return false;
  bool changed = false;
  if (const std::string_view name = callers_name(call.name); name != call.name) {
    call.name = name;
    changed = true;
  }
  json::Document arguments;
  if (parameters_.empty() || !arguments.parse(call.text)) return changed;
  call.text = with_keys_renamed(arguments.root(), [&](std::string_view key) {
    const auto found = parameters_.find(std::string(key));
    return std::string(found == parameters_.end() ? key : found->second);
  });
  return true;
}

bool Restoration::cut_at_stop(Choice& choice) const {
  for (auto part = choice.parts.begin(); part != choice.parts.end(); ++part) {
    if (part->kind != PartKind::text) continue;
    std::size_t end = std::string::npos;
    for (const std::string& stop : stops_) end = std::min(end, part->text.find(stop));
    if (end == std::string::npos) continue;
    part->text.resize(end);
    choice.parts.erase(part + 1, choice.parts.end());
    // Whatever ended the rest, the answer ended here.
    const bool has_call = std::ranges::count(choice.parts, PartKind::call, &Part::kind) > 0;
    choice.finish = has_call ? Finish::tool_calls : Finish::stop;
    choice.native_finish.clear();
    choice.continuation.clear();
    return true;
  }
  return false;
}

}  // namespace backstop::dialect
