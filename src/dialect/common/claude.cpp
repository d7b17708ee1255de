#include "dialect/common/claude.hpp"

#include "dialect/common/request_writer.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect {
namespace {

// With a budget, Claude insists that a tool loop under way began with its own thinking.
bool is_in_foreign_loop(const Prompt& prompt, Id dialect) {
  const Turn* first_step = nullptr;
  for (const Turn& turn : prompt->turns) {
    if (turn.role == Turn::Role::user && !has_kind(turn.blocks, Block::Kind::result)) first_step = nullptr;
    if (turn.role == Turn::Role::assistant && first_step == nullptr) first_step = &turn;
  }
  if (first_step == nullptr) return false;
  const Block& first = first_step->blocks.front();
  return first.kind != Block::Kind::reasoning || !claude_takes(first, prompt, dialect);
}

}  // namespace

std::int64_t fitted_thinking_budget(std::int64_t wanted, std::int64_t limit) {
  constexpr std::int64_t least = 1024;
  const std::int64_t budget = std::max(least, std::min(wanted, limit / 4 * 3));
  return budget < limit ? budget : 0;
}

ClaudeSettings::ClaudeSettings(const Prompt& prompt, Id dialect, bool can_think)
    : max_tokens(prompt.max_tokens.value_or(required_limit(prompt.quirks))) {
  const bool forces_tool =
      prompt.tool_choice == ToolChoice::named || prompt.tool_choice == ToolChoice::required;
  const Reasoning& reasoning = prompt.reasoning;
  const bool has_level = reasoning.effort > Effort::none;
  const bool is_open = reasoning.effort == Effort::unset && (reasoning.automatic || reasoning.shown);
  const bool is_prefill = prompt->turns.back().role == Turn::Role::assistant;
  if (can_think && (has_level || is_open) && !forces_tool && !is_prefill) {
    if (!prompt.quirks.reasons_by_budget) {
      adaptive = true;
      shown = reasoning.shown;
      if (has_level) effort = level_of(reasoning.effort);
    } else if (!is_in_foreign_loop(prompt, dialect)) {
      budget =
          fitted_thinking_budget(budget_of(has_level ? reasoning : Reasoning{Effort::medium}), max_tokens);
    }
  }
  const Sampling& sampling = prompt.sampling;
  if (has_level && !thinks()) prompt.note_left_out(Setting::reasoning);
  if (sampling.temperature && thinks()) prompt.note_left_out(Setting::temperature);
  if (sampling.top_p && (thinks() || sampling.temperature)) prompt.note_left_out(Setting::top_p);
  if (sampling.top_k && thinks()) prompt.note_left_out(Setting::top_k);
  if (thinks()) return;
  // Its range ends at 1 where the others' ends at 2, and newer models refuse top_p beside it.
  if (sampling.temperature)
    temperature = sampling.temperature.number() > 1.0 ? "1" : sampling.temperature.raw();
  if (sampling.top_p && !sampling.temperature) top_p = sampling.top_p.raw();
  if (sampling.top_k) top_k = sampling.top_k.raw();
}

void ClaudeSettings::write_thinking(json::Writer& out) const {
  if (!thinks()) return;
  out.key("thinking").begin_object().key("type").string(budget > 0 ? "enabled" : "adaptive");
  if (budget > 0) out.key("budget_tokens").integer(budget);
  // Newer models leave the text out unless asked.
  if (shown) out.key("display").string("summarized");
  out.end_object();
}

bool claude_takes(const Block& block, const Prompt& prompt, Id dialect) {
  if (block.kind == Block::Kind::reasoning)
    return block.signature.from(dialect) && !prompt.quirks.no_signatures;
  return block.kind != Block::Kind::text || !is_blank(block.text);
}

}  // namespace backstop::dialect
