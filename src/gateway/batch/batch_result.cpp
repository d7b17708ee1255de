#include "gateway/batch/batch_result.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/json_writer.hpp"
#include "backstop/split/merge.hpp"
#include "gateway/delivery/part_sender.hpp"

namespace backstop::gateway {
namespace {

using AnsweredParts = std::vector<const AnsweredPart*>;

std::vector<json::Value> answers_of(const AnsweredParts& parts) {
  std::vector<json::Value> answers;
  answers.reserve(parts.size());
  for (const AnsweredPart* part : parts) answers.push_back(part->kept.answer.root());
  return answers;
}

AttemptFailure misfit(const AnsweredPart& part, std::string detail) {
  return {.entry = part.kept.entry,
          .target = part.kept.target,
          .failure = {.kind = FailureKind::schema_violation, .detail = std::move(detail)}};
}

void add_items(split::Range items, std::vector<std::size_t>& positions) {
  for (std::size_t item = items.first; item < items.end(); ++item) positions.push_back(item);
}

// Which of two results with one key is right cannot be told, so the items of both have failed.
void fail_repeated_keys(AnsweredParts& parts, const config::Split& settings, BatchResult& result) {
  for (const std::size_t index : split::answers_with_repeated_keys(answers_of(parts), settings)) {
    add_items(parts[index]->items, result.failed_items);
    result.failure = misfit(*parts[index], fmt::format("results of different parts have the same {}",
                                                       config::format_path(*settings.key)));
    parts[index] = nullptr;
  }
  std::erase(parts, nullptr);
}

std::optional<Error> check_merged(std::string_view answer, const schema::Schema* schema) {
  json::Document document;
  const auto root = document.parse(answer);
  if (!root) return root.error();
  if (schema == nullptr) return std::nullopt;
  const auto violations = schema->validate(*root);
  if (violations.empty()) return std::nullopt;
  return Error{
      fmt::format("in the merged answer, {}: {}", violations.front().path, violations.front().message)};
}

std::string error_members(std::span<const std::size_t> failed_items, std::string_view partial) {
  std::string text;
  json::Writer writer(text);
  writer.begin_object().key("failed_items").begin_array();
  for (const std::size_t item : failed_items) writer.integer(static_cast<std::int64_t>(item));
  writer.end_array().key("partial").raw(partial).end_object();
  return text;
}

MergedAnswer answer_for_caller(const EndedBatch& ended, const AnsweredPart& lead, std::string answer) {
  MergedAnswer merged{.reply = ended.batch.reply_with(lead.kept.reply, std::move(answer)),
                      .entry = lead.kept.entry,
                      .provider_headers = lead.kept.provider_headers};
  for (const auto& [first, part] : ended.answered)
    split::add_usage(merged.reply.usage, part.kept.reply.usage);
  if (!ended.payload.view.stream)
    merged.body = ended.request.dialect().write_reply(merged.reply, ended.payload.view);
  return merged;
}

}  // namespace

BatchResult merge_parts(const EndedBatch& ended) {
  const config::Split& settings = *ended.request.chain.split;
  const auto tool = ended.batch.tool();
  const schema::Schema* schema = tool ? ended.payload.tool_schema(*tool) : ended.payload.response_schema();
  BatchResult result;
  AnsweredParts parts;
  for (const auto& [first, part] : ended.answered) parts.push_back(&part);
  for (const split::Range items : ended.failed) add_items(items, result.failed_items);
  fail_repeated_keys(parts, settings, result);
  std::ranges::sort(result.failed_items);

  // Without a schema, nothing says that the caller can do without a field.
  auto answer = split::merge(answers_of(parts), settings,
                             schema != nullptr ? split::Disagreement::leave_out : split::Disagreement::fail);
  if (!answer) {
    result.failure = misfit(*parts.back(), answer.error().message);
    return result;
  }
  if (result.failed_items.empty()) {
    const AnsweredPart& lead =
        **std::ranges::min_element(parts, {}, [](const AnsweredPart* part) { return part->kept.target; });
    const bool validates = ended.request.policies[lead.kept.target].validate;
    if (auto error = check_merged(*answer, validates ? schema : nullptr)) {
      ended.request.redact(error->message);
      result.failure = misfit(lead, std::move(error->message));
      return result;
    }
    result.merged = answer_for_caller(ended, lead, std::move(*answer));
  } else {
    result.error_members = error_members(result.failed_items, *answer);
  }
  for (const AnsweredPart* part : parts) result.delivered.push_back(part->kept.entry);
  return result;
}

void write_stream(const MergedAnswer& merged, const dialect::RequestView& request, CallerStream& stream) {
  const inspect::Expectation expectation{.request = &request};
  PartSender sender(expectation);
  sender.attach(stream);
  stream.begin(merged.reply, false);
  sender.send_rest(merged.reply, 0, 0, merged.reply.choices.front().parts.front().text);
  sender.send_ending(merged.reply);
}

}  // namespace backstop::gateway
