#include "backstop/split/batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backstop/core/text.hpp"
#include "backstop/split/merge.hpp"
#include "split/answer_schema.hpp"
#include "split/items.hpp"
#include "split/path.hpp"

namespace backstop::split {

using dialect::PartKind;

struct Batch::Layout {
  const dialect::RequestView& request;
  const config::Split& settings;
  std::optional<std::size_t> tool;
  Items items;
  LengthBounds results;
  std::vector<LengthBounds> other_arrays;  // that are merged with `concat`
};

namespace {

std::optional<std::size_t> forced_tool_of(const dialect::RequestView& request) {
  if (request.tool_choice == dialect::ToolChoice::required && request.tools.size() == 1) return 0;
  const auto tool = std::ranges::find(request.tools, request.forced_tool, &dialect::ToolView::name);
  if (request.tool_choice != dialect::ToolChoice::named || tool == request.tools.end()) return std::nullopt;
  return static_cast<std::size_t>(tool - request.tools.begin());
}

std::string_view obstacle_in(const dialect::RequestView& request, std::optional<std::size_t> tool) {
  if (tool ? request.tools[*tool].custom : request.forces_tool() || request.format == dialect::Format::text)
    return "it asks for neither JSON nor a call of one function";
  if (request.choices > 1) return "it asks for several choices";
  if (request.logprobs) return "it asks for log probabilities";
  if (request.resumes) return "it continues an earlier answer";
  return {};
}

Result<std::string> answer_text(const dialect::Choice& choice, bool is_call) {
  std::string text;
  std::size_t calls = 0;
  bool interrupted = false;  // what is said before a built-in tool runs is no answer
  for (const dialect::Part& part : choice.parts) {
    if (part.incomplete || part.commentary) continue;
    if (part.kind == PartKind::opaque) interrupted = true;
    if (part.kind == PartKind::call) ++calls;
    if (part.kind != (is_call ? PartKind::call : PartKind::text) || part.text.empty()) continue;
    if (std::exchange(interrupted, false)) text.clear();
    text += part.text;
  }
  if (calls != (is_call ? 1 : 0)) return Error{fmt::format("the reply has {} tool calls", calls)};
  return text;
}

}  // namespace

Result<Batch> Batch::find(const dialect::RequestView& request, const config::Split& settings) {
  Layout layout{.request = request, .settings = settings, .tool = forced_tool_of(request)};
  if (const std::string_view obstacle = obstacle_in(request, layout.tool); !obstacle.empty())
    return Error{std::string(obstacle)};

  if (const json::Value schema =
          layout.tool ? request.tools[*layout.tool].parameters.schema : request.response.schema) {
    const auto results = LengthBounds::at(schema, settings.into);
    if (!results)
      return Error{fmt::format("the schema has no array at {}", config::format_path(settings.into))};
    layout.results = *results;
    if (const auto field = field_without_rule(schema, settings)) {
      return Error{fmt::format("the schema requires {}, which has no `merge` rule",
                               excerpt(config::format_path(*field), 120))};
    }
    for (const config::MergeField& field : settings.merge) {
      const auto bounds = LengthBounds::at(schema, field.path);
      if (bounds && field.rule == config::MergeRule::concat) layout.other_arrays.push_back(*bounds);
    }
  }
  auto items = Items::find(request, settings, layout.results.fixed());
  if (!items) return items.error();
  layout.items = std::move(*items);
  return Batch(std::make_shared<const Layout>(std::move(layout)));
}

std::size_t Batch::size() const { return layout_->items.size(); }

std::size_t Batch::memory() const { return layout_->items.memory(); }

std::optional<std::size_t> Batch::tool() const { return layout_->tool; }

std::string Batch::write_part(Range items) const {
  json::Splice edits;
  layout_->items.keep_only(items, edits);
  layout_->results.fit(items.count, size(), edits);
  for (const LengthBounds& bounds : layout_->other_arrays) bounds.fit(items.count, size(), edits);
  // Room was made for the whole request.
  std::string body = edits.apply(layout_->request.body);
  body.shrink_to_fit();
  return body;
}

Result<json::Document> Batch::read_answer(const dialect::Reply& reply, Range items) const {
  if (reply.choices.size() != 1) return Error{"the reply does not have one choice"};
  auto text = answer_text(reply.choices.front(), tool().has_value());
  if (!text) return text.error();
  json::Document answer;
  if (!answer.adopt(std::move(*text))) return Error{"the answer is not JSON"};

  const config::Split& settings = layout_->settings;
  const json::Value results = value_at(answer.root(), settings.into);
  if (!results.is_array() && !results.is_null())
    return Error{fmt::format("the answer has no array at {}", config::format_path(settings.into))};
  if (!layout_->results.allow(results.size(), items.count, size()))
    return Error{fmt::format("the answer has {} results for {} items", results.size(), items.count)};
  if (!answers_with_repeated_keys(std::array{answer.root()}, settings).empty())
    return Error{"two results have the same `key`"};
  return answer;
}

dialect::Reply Batch::reply_with(const dialect::Reply& first, std::string answer) const {
  const dialect::Choice& own = first.choices.front();
  dialect::Part part;
  // Gemini wants its signature back with the call.
  if (tool()) part = *std::ranges::find(own.parts, PartKind::call, &dialect::Part::kind);
  part.text = std::move(answer);
  part.ended = true;
  dialect::Choice choice{
      .parts = {std::move(part)}, .finish = own.finish, .native_finish = own.native_finish};
  // It has no id, since the provider would take a part's id to stand for that part alone.
  return {.origin = first.origin, .model = first.model, .choices = {std::move(choice)}, .ended = true};
}

}  // namespace backstop::split
