#include "backstop/schema/schema.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "schema/compiled.hpp"
#include "schema/graph/gemini_typed.hpp"
#include "schema/restoring/reshaping.hpp"
#include "schema/validation/explain.hpp"

namespace backstop::schema {
namespace {

std::size_t bytes_of(const Cleaned& cleaned) {
  std::size_t bytes = sizeof(Cleaned) + heap_bytes(cleaned.text) + heap_bytes(cleaned.changes);
  for (const std::string& change : cleaned.changes) bytes += heap_bytes(change);
  if (!cleaned.reshaping) return bytes;
  for (const Shape& shape : cleaned.reshaping->form().shapes) {
    bytes += sizeof(Shape) * 9 / 8 + heap_bytes(shape.members) + heap_bytes(shape.members_by_name) +
             heap_bytes(shape.parts) + heap_bytes(shape.choices) + heap_bytes(shape.constraints) +
             heap_bytes(shape.origin);
  }
  return bytes + sizeof(Reshaping) + cleaned.text.size();  // the text stands for the shapes' descriptions
}

class CompiledSchema final : public Schema {
 public:
  CompiledSchema(std::string_view text, Syntax syntax, Use use)
      : compiled_(std::make_shared<Compiled>(text, syntax)),
        use_(use),
        bytes_(sizeof(*this) + compiled_->bytes()) {}
  CompiledSchema(const CompiledSchema&) = delete;
  CompiledSchema& operator=(const CompiledSchema&) = delete;
  ~CompiledSchema() override {
    for (const auto& form : forms_) delete form.load();
  }

  std::span<const Unchecked> unchecked() const override { return compiled_->graph().unchecked; }
  std::string_view text() const override { return compiled_->text(); }
  json::Value root() const override { return compiled_->root(); }
  std::size_t bytes() const override { return bytes_.load(std::memory_order_relaxed); }

  Findings examine(json::Value value) const override {
    return schema::examine(compiled_->validator(), compiled_->graph().root(), value);
  }

  const Cleaned& cleaned(CleanOptions options) const override {
    auto& slot = forms_.at(4 * static_cast<std::size_t>(options.profile) + (options.own_provider ? 2 : 0) +
                           (options.strict ? 1 : 0));
    const Cleaned* known = slot.load();
    if (known != nullptr) return *known;
    // Two threads may both make it. A lock would let a helper thread's long work stop an event loop.
    auto made = std::make_unique<Cleaned>(clean(compiled_, use_, options));
    if (!slot.compare_exchange_strong(known, made.get())) return *known;
    bytes_ += bytes_of(*made);
    return *made.release();
  }

 private:
  std::shared_ptr<const Compiled> compiled_;
  Use use_;
  mutable std::array<std::atomic<const Cleaned*>, 4 * (static_cast<std::size_t>(Profile::prompt) + 1)>
      forms_{};
  mutable std::atomic<std::size_t> bytes_;
};

}  // namespace

std::string compact(json::Value value) {
  count_work(2 * value.raw().size());
  std::string text;
  json::Writer(text).compact(value);
  return text;
}

Compiled::Compiled(std::string_view text, Syntax syntax) : syntax_(syntax) {
  constexpr std::size_t work_per_byte = 8;
  count_work(2000 + work_per_byte * text.size());
  // A tool may have no parameters at all.
  auto parsed = document_.parse(trim(text).empty() || text == "null" ? "{}" : text);
  if (parsed && syntax == Syntax::gemini_typed) {
    FromTyped converted = from_gemini_typed(*parsed);
    if (converted.legal) legal_typed_text_ = compact(*parsed);
    parsed = document_.adopt(std::move(converted.json_schema));
  }
  graph_ = lower(parsed ? *parsed : *document_.parse("{}"));
  validator_ = std::make_unique<Validator>(graph_);
  if (document_.text() != text) given_text_ = text;
  if (!parsed)
    graph_.unchecked.push_back({"schema", "the schema cannot be read, since " + parsed.error().message});
}

std::size_t Compiled::bytes() const {
  const std::string_view text = document_.text();
  const std::size_t unescaped = contains(text, "\\") ? 2 * (text.size() + json::padding) : 0;
  return sizeof(*this) + document_.memory() + unescaped + (given_text_ ? heap_bytes(*given_text_) : 0) +
         heap_bytes(legal_typed_text_) + graph_.bytes() + validator_->bytes();
}

std::shared_ptr<const Schema> Schema::compile(std::string_view text, Syntax syntax, Use use) {
  return std::make_shared<CompiledSchema>(text, syntax, use);
}

}  // namespace backstop::schema
