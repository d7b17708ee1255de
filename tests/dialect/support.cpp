#include "dialect/support.hpp"

#include <zlib.h>

#include <map>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"

namespace backstop::dialect {

std::string label_of(Id id) {
  return std::array{"chat", "responses", "gemini", "anthropic", "bedrock"}.at(static_cast<std::size_t>(id));
}

std::string canonical(json::Value value) {
  if (value.is_string()) return json::quote(value.str());
  if (!value.is_object() && !value.is_array()) return std::string(value.raw());
  std::string text;
  json::Writer out(text);
  if (value.is_array()) {
    out.begin_array();
    for (const json::Value item : value) out.raw(canonical(item));
    out.end_array();
    return text;
  }
  std::multimap<std::string_view, json::Value> members;
  for (const json::Value member : value) members.emplace(member.key(), member);
  out.begin_object();
  for (const auto& [key, member] : members) out.key(key).raw(canonical(member));
  out.end_object();
  return text;
}

std::string canonical(std::string_view text) { return canonical(testing::parsed(text).root()); }

std::string json_at(std::string_view text, std::string_view path) {
  const json::Document document = testing::parsed(text);
  json::Value value = document.root();
  while (!path.empty()) {
    const std::string_view step = path.substr(0, path.find('/'));
    const auto index = parse_integer(step);
    value = !index ? value[step] : *index < 0 ? value.back() : value.at(static_cast<std::size_t>(*index));
    path.remove_prefix(std::min(step.size() + 1, path.size()));
  }
  return canonical(value);
}

Call::Call(Id caller, std::string_view body) : dialect(caller), document(testing::parsed(body)) {
  const auto viewed = caller_dialect(caller).view_request(document.root());
  if (viewed) view = *viewed;
  if (!viewed) ADD_FAILURE() << viewed.error().message << ": " << body;
}

std::string Call::edited(Changes changes) const {
  if (changes.model.empty()) changes.model = view.model;
  std::string out;
  caller_dialect(dialect).edit_request(view, changes, out, nullptr);
  return out;
}

std::string Call::translated(Id provider, Changes changes) const {
  if (changes.model.empty()) changes.model = "m";
  const auto conversation = caller_dialect(dialect).read_conversation(view);
  if (!conversation) return "refused: " + conversation.error().message;
  const auto body = provider_dialect(provider).write_request(*conversation, changes);
  return body ? *body : "refused: " + body.error().message;
}

Call simple_call(Id caller) {
  if (caller == Id::gemini) return {caller, R"({"contents":[{"role":"user","parts":[{"text":"Hi"}]}]})"};
  if (caller == Id::openai_responses) return {caller, R"({"model":"m","input":"Hi"})"};
  return {caller, R"({"model":"m","messages":[{"role":"user","content":"Hi"}]})"};
}

const Choice& Decoded::choice() const {
  static const Choice none;
  return reply.choices.empty() ? none : reply.choices.front();
}

std::string Decoded::text(PartKind kind) const {
  std::string joined;
  for (const Part& part : choice().parts) joined += part.kind == kind ? part.text : "";
  return joined;
}

std::vector<std::string> Decoded::calls() const {
  std::vector<std::string> found;
  for (const Part& part : choice().parts) {
    if (part.kind != PartKind::call) continue;
    json::Document document;
    const bool parses = document.parse(part.text.empty() ? "{}" : part.text).has_value();
    found.push_back(part.name + "(" + (parses ? canonical(document.root()) : part.text) + ")");
  }
  return found;
}

namespace {

// Holds a decoder to what Event promises.
void apply_checked(const std::vector<Event>& events, Reply& reply) {
  for (const Event& event : events) {
    const std::size_t known =
        event.choice < reply.choices.size() ? reply.choices[event.choice].parts.size() : 0;
    if (event.kind == Event::Kind::delta) {
      EXPECT_LE(event.part, known) << "part numbers have a gap";
    }
    if (event.kind == Event::Kind::delta && event.part_kind == PartKind::text && !event.text.empty()) {
      EXPECT_EQ(event.source.str(), event.text);
    }
    reply.apply(event);
  }
}

}  // namespace

Decoded decode_body(Id provider, std::string_view body) {
  Decoded decoded{.reply = {.origin = provider}};
  json::Document document;
  std::vector<Event> events;
  const auto decoder = provider_dialect(provider).make_decoder();
  decoded.failure = decoder->read_body(document.parse(body) ? document.root() : json::Value(), events);
  apply_checked(events, decoded.reply);
  return decoded;
}

Decoded decode_stream(Id provider, std::string_view bytes, std::size_t read_size) {
  Decoded decoded{.reply = {.origin = provider}};
  const auto reader = provider_dialect(provider).make_frame_reader();
  const auto decoder = provider_dialect(provider).make_decoder();
  const auto assembler = provider == Id::bedrock ? nullptr : caller_dialect(provider).make_assembler();
  json::Document document;
  for (std::size_t at = 0; at < bytes.size() + read_size && !decoded.failure; at += read_size) {
    at < bytes.size() ? reader->feed(bytes.substr(at, read_size)) : reader->close();
    while (!decoded.failure) {
      const auto frame = reader->next();
      if (!frame) decoded.failure = Failure{.detail = frame.error().message};
      if (!frame || !*frame) break;
      const json::Value data = document.parse((*frame)->data) ? document.root() : json::Value();
      std::vector<Event> events;
      decoded.failure = decoder->read_frame(**frame, data, events);
      apply_checked(events, decoded.reply);
      if (assembler) assembler->add(**frame, data);
    }
  }
  decoded.complete = decoder->complete();
  if (assembler) decoded.assembled = assembler->body();
  return decoded;
}

std::string sse_of(const std::vector<std::string>& events) {
  std::string bytes;
  for (const std::string& event : events) append_sse(bytes, {}, event);
  return bytes;
}

std::string stream_of(const Reply& reply, const Call& call, std::size_t piece_size) {
  const auto writer = caller_dialect(call.dialect).make_stream_writer(call.view);
  std::string out;
  const auto write = [&](const Event& event) { writer->write(event, reply.origin, out); };
  write({.kind = Event::Kind::start, .id = reply.id, .name = reply.model});
  for (std::size_t choice = 0; choice < reply.choices.size(); ++choice) {
    std::size_t number = 0;
    for (const Part& part : reply.choices[choice].parts) {
      const bool in_pieces = part.kind == PartKind::text || part.kind == PartKind::reasoning;
      std::string_view rest = part.text;
      do {
        const std::string_view piece = in_pieces ? first_characters(rest, piece_size) : rest;
        rest.remove_prefix(piece.size());
        write({.choice = choice,
               .part = number,
               .part_kind = part.kind,
               .text = piece,
               .id = part.id,
               .name = part.name,
               .signature = rest.empty() ? part.signature : std::string_view()});
      } while (!rest.empty());
      ++number;
    }
  }
  write({.kind = Event::Kind::usage, .usage = reply.usage});
  for (std::size_t choice = 0; choice < reply.choices.size(); ++choice) {
    write({.kind = Event::Kind::finish,
           .choice = choice,
           .text = reply.choices[choice].native_finish,
           .finish = reply.choices[choice].finish});
  }
  write({.kind = Event::Kind::end});
  return out;
}

std::string event_stream_message(std::string_view header, std::string_view value, std::string_view payload) {
  const auto number = [](std::size_t n, int bytes) {
    std::string text;
    while (bytes-- > 0) text += static_cast<char>(n >> (8 * bytes));
    return text;
  };
  const auto sealed = [&](const std::string& bytes) {
    return bytes + number(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()), 4);
  };
  const std::string headers = number(header.size(), 1)
                                  .append(header)
                                  .append(number(7, 1))
                                  .append(number(value.size(), 2))
                                  .append(value);
  const std::string prelude =
      sealed(number(16 + headers.size() + payload.size(), 4) + number(headers.size(), 4));
  return sealed((prelude + headers).append(payload));
}

}  // namespace backstop::dialect
