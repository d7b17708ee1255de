#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "backstop/core/json_writer.hpp"
#include "backstop/inspect/reply_reader.hpp"

namespace backstop::inspect {

inline constexpr std::string_view offered_tools = R"("tools":[
    {"type":"function","function":{"name":"weather","parameters":{"type":"object","properties":{
      "city":{"type":"string"},"days":{"type":"integer"}}}}},
    {"type":"function","function":{"name":"message"}}])";

// One chat request, and a reply to it as the gateway reads and judges it.
class Reading {
 public:
  // `members` are added to the request.
  explicit Reading(std::string_view members = {}, dialect::Id provider = dialect::Id::openai_chat)
      : provider_(provider) {
    const std::string body = R"({"model":"m","messages":[{"role":"user","content":"Hi"}])" +
                             std::string(members.empty() ? "" : ",").append(members) + "}";
    request_ = *dialect::caller_dialect(dialect::Id::openai_chat).view_request(*document_.parse(body));
    expectation.request = &request_;
    expectation.tools.resize(request_.tools.size());
    expectation.translated = provider != dialect::Id::openai_chat;
  }

  Reading& whole(std::string_view body) {
    begin("application/json");
    return end(reader->feed(body));
  }

  Reading& says(std::string_view text, std::string_view field = "content") {
    return whole(R"({"choices":[{"finish_reason":"stop","message":{)" + json::quote(field) + ":" +
                 json::quote(text) + "}}]}");
  }

  Reading& stream(const std::vector<std::string>& events) {
    begin("text/event-stream");
    std::string bytes;
    for (const std::string& event : events) append_sse(bytes, {}, event);
    return end(reader->feed(bytes));
  }

  const dialect::Reply& reply() { return reader->reply(); }
  std::string kind() const { return finding.failure ? std::string(name_of(finding.failure->kind)) : "none"; }

  std::string text(dialect::PartKind kind = dialect::PartKind::text) {
    std::string all;
    for (const dialect::Part& part : reply().choices.at(0).parts) all += part.kind == kind ? part.text : "";
    return all;
  }

  // Each as name(arguments), without white space in the JSON.
  std::vector<std::string> calls() {
    std::vector<std::string> all;
    for (const dialect::Part& part : reply().choices.at(0).parts) {
      if (part.kind != dialect::PartKind::call) continue;
      json::Document arguments;
      std::string compact;
      if (arguments.parse(part.text)) json::Writer(compact).compact(arguments.root());
      all.push_back(part.name + "(" + (compact.empty() ? part.text : compact) + ")");
    }
    return all;
  }

  Expectation expectation;
  std::optional<ReplyReader> reader;
  Finding finding;

 private:
  void begin(std::string_view content_type) {
    const bool assemble = !request_.stream && !expectation.translated;
    reader.emplace(
        ReplyReader::Options{.dialect = provider_, .assemble = assemble, .most_event_bytes = 1 << 20},
        expectation, nullptr);
    reader->begin(content_type);
  }

  Reading& end(std::optional<Failure> failure) {
    if (!failure) failure = reader->finish();
    finding = failure ? Finding{.failure = failure} : inspect(reader->reply(), expectation);
    amend(reader->reply(), finding.amendments);
    return *this;
  }

  dialect::Id provider_;
  json::Document document_;
  dialect::RequestView request_;
};

}  // namespace backstop::inspect
