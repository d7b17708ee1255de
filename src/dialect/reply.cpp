#include "backstop/dialect/reply.hpp"

#include <algorithm>

namespace backstop::dialect {
namespace {

template <class T>
T& grown_to(std::vector<T>& items, std::size_t index) {
  if (index >= items.size()) items.resize(index + 1);
  return items[index];
}

void set_if_known(std::string& field, std::string_view value) {
  if (!value.empty()) field = value;
}

}  // namespace

void Reply::apply(const Event& event) {
  rewritten = rewritten || event.irregular || event.replaces;
  switch (event.kind) {
    case Event::Kind::start:
      set_if_known(id, event.id);
      set_if_known(model, event.name);
      break;
    case Event::Kind::delta: {
      Part& part = grown_to(grown_to(choices, event.choice).parts, event.part);
      part.kind = event.part_kind;
      part.commentary = event.commentary;
      if (event.replaces) {
        output_bytes -= std::min(output_bytes, part.text.size());
        part.text.clear();
      }
      part.text += event.text;
      if (part.kind != PartKind::media && part.kind != PartKind::opaque && !event.text.empty()) {
        output_bytes += event.text.size();
        usage.output_reported = false;
      }
      set_if_known(part.id, event.id);
      set_if_known(part.name, event.name);
      set_if_known(part.signature, event.signature);
      break;
    }
    case Event::Kind::restated:
      break;
    case Event::Kind::part_end: {
      Part& part = grown_to(grown_to(choices, event.choice).parts, event.part);
      part.ended = true;
      part.commentary = event.commentary;
      part.incomplete = event.incomplete;
      break;
    }
    case Event::Kind::finish: {
      Choice& choice = grown_to(choices, event.choice);
      choice.finish = event.finish;
      choice.native_finish = event.text;
      choice.continuation = event.signature;
      break;
    }
    case Event::Kind::usage:
      usage = event.usage;
      break;
    case Event::Kind::end:
      ended = true;
      break;
  }
}

}  // namespace backstop::dialect
