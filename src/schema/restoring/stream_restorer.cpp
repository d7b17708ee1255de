#include "backstop/schema/stream_restorer.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "schema/restoring/reshaping.hpp"

namespace backstop::schema {
namespace {

bool is_separator(char c) { return contains(" \t\r\n,:", {&c, 1}); }

// Finds where a JSON value ends, a character at a time.
class ValueScanner {
 public:
  enum class Place { inside, last, past };

  Place step(char c) {
    if (in_string_) {
      if (std::exchange(escaped_, c == '\\' && !escaped_) || c != '"') return Place::inside;
      in_string_ = false;
      return depth_ == 0 ? Place::last : Place::inside;
    }
    in_string_ = c == '"';
    if (c == '{' || c == '[') ++depth_;
    const bool closes = c == '}' || c == ']';
    if (depth_ == 0) return closes || is_separator(c) ? Place::past : Place::inside;
    return closes && --depth_ == 0 ? Place::last : Place::inside;
  }

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

bool may_begin_with(const Shape& shape, char first) {
  switch (shape.kind) {
    case Shape::Kind::object:
      return first == (shape.bare_pairs ? '[' : '{');
    case Shape::Kind::json_text:
      return first == (shape.boxed ? '{' : '"');
    case Shape::Kind::scalar:
      return first == '"' && shape.type.set == types::string;
    case Shape::Kind::array:
    case Shape::Kind::at_most_one:
      return first == '[';
    default:
      return true;
  }
}

// The branch of a choice that the value's first character settles on; else the choice itself.
const Shape* narrowed(const Shape* shape, char first) {
  if (shape == nullptr || shape->kind != Shape::Kind::choice) return shape;
  const auto is_possible = [&](const Slot& part) { return may_begin_with(*part.shape, first); };
  if (std::ranges::count_if(shape->parts, is_possible) != 1) return shape;
  return std::ranges::find_if(shape->parts, is_possible)->shape;
}

}  // namespace

// Follows the containers that need undoing, and copies what does not. Any other value is held until it is
// whole, and then restored as check() restores it.
class StreamRestorer::Reader {
 public:
  explicit Reader(std::shared_ptr<const Reshaping> reshaping) : reshaping_(std::move(reshaping)) {}

  std::string restored;  // from the latest piece

  void take(char c) {
    if (mode_ == Mode::stopped) return;
    if (mode_ != Mode::between) {
      const ValueScanner::Place place = scanner_.step(c);
      if (place != ValueScanner::Place::past) (mode_ == Mode::copy ? restored : held_) += c;
      if (place == ValueScanner::Place::inside) return watch_held();
      end_value();
      if (place == ValueScanner::Place::last || mode_ == Mode::stopped) return;
    }
    if (is_separator(c)) {
      gap_ += c;
    } else if (frames_.empty()) {
      begin_root(c);
    } else if (c == '}' || c == ']') {
      close(c);
    } else if (frames_.back().has_keys() && !key_) {
      scan(Mode::key, c);
    } else {
      begin_part(c);
    }
  }

 private:
  enum class Mode { between, key, pair_key, copy, drop, hold, maybe_absent, stopped };
  struct Frame {
    enum class Kind { wrapper, object, array, at_most_one, pairs, pair };
    Kind kind;
    const Shape* shape;
    bool may_be_absent = false;  // of at_most_one
    bool has_parts = false;      // in the caller's form
    std::size_t position = 0;

    bool has_keys() const { return kind == Kind::wrapper || kind == Kind::object || kind == Kind::pair; }
  };
  using Kind = Frame::Kind;

  void scan(Mode mode, char first) {
    mode_ = mode;
    scanner_ = {};
    held_.clear();
    take(first);
  }

  void begin_root(char c) {
    const Form& form = reshaping_->form();
    if (std::exchange(begun_, true) || (c != '{' && c != '[') || (form.wrapped && c != '{')) {
      mode_ = Mode::stopped;
      return;
    }
    lead_ = std::exchange(gap_, {});
    if (!form.wrapped) return begin_value(form.root.shape, c);
    frames_.push_back({Kind::wrapper, form.root.shape});
  }

  void begin_part(char c) {
    Frame& frame = frames_.back();
    const std::string key = std::exchange(key_, std::nullopt).value_or("");
    std::string gap = std::exchange(gap_, {});
    const std::size_t position = frame.position++;
    switch (frame.kind) {
      case Kind::wrapper:
        if (position == 0 && key == wrapper_key) return begin_value(frame.shape, c);
        break;
      case Kind::at_most_one:
        if (position == 0) return begin_value(frame.shape->parts.front().shape, c);
        break;
      case Kind::array:
        lead_ = std::move(gap);
        return begin_value(frame.shape->item(position), c);
      case Kind::object:
        return begin_member(key, gap, c);
      case Kind::pairs:
        if (c != '{') break;
        return frames_.push_back({Kind::pair, frame.shape});
      case Kind::pair:
        if (position == 0 && key == "key" && c == '"') return scan(Mode::pair_key, c);
        if (position == 1 && key == "value") return begin_value(frame.shape->others.shape, c);
        break;
    }
    mode_ = Mode::stopped;  // it is not in the sent form, so the rest waits for check()
  }

  void begin_member(std::string_view key, std::string_view gap, char c) {
    const Frame& frame = frames_.back();
    const Shape& object = *frame.shape;
    if (!object.pairs_name.empty() && key == object.pairs_name && c == '[') {
      return frames_.push_back({Kind::pairs, &object});
    }
    lead_ = member_lead(gap, frame.has_parts);
    const Member* member = object.member(key);
    if (member == nullptr) return begin_value(nullptr, c);
    if (member->placeholder || (member->drops_null && c == 'n')) return scan(Mode::drop, c);
    if (member->drops_empty && c == '[') {
      return frames_.push_back(
          {.kind = Kind::at_most_one, .shape = member->slot.shape, .may_be_absent = true});
    }
    if (member->absence.shape != nullptr && c == '{') {
      held_shape_ = member->slot.shape;
      return scan(Mode::maybe_absent, c);
    }
    begin_value(member->slot.shape, c);
  }

  // An object's first key shows whether it is the mark of absence. If not, it is read again as a value.
  void watch_held() {
    if (mode_ != Mode::maybe_absent || held_.back() != ':') return;
    if (contains(held_, json::quote(absence_key))) {
      mode_ = Mode::drop;
      return;
    }
    reread_held();
  }

  void reread_held() {
    const std::string text = std::exchange(held_, {});
    mode_ = Mode::between;
    begin_value(held_shape_, text.front());
    for (const char c : std::string_view(text).substr(1)) take(c);
  }

  void begin_value(const Shape* shape, char c) {
    shape = narrowed(shape, c);
    if (shape == nullptr || !shape->reshaped) {
      write_lead();
      return scan(Mode::copy, c);
    }
    const bool opens = may_begin_with(*shape, c) && frames_.size() < json::default_max_depth;
    if (opens && shape->kind == Shape::Kind::at_most_one)
      return frames_.push_back({Kind::at_most_one, shape});
    if (opens && shape->kind == Shape::Kind::array) return open('[', {Kind::array, shape});
    if (opens && shape->kind == Shape::Kind::object && !shape->weighs_nulls()) {
      open('{', {Kind::object, shape});
      if (shape->bare_pairs) frames_.push_back({Kind::pairs, shape});
      return;
    }
    held_shape_ = shape;
    scan(Mode::hold, c);
  }

  void open(char bracket, Frame frame) {
    write_lead();
    restored += bracket;
    frames_.push_back(frame);
  }

  // The object that the member being read belongs to, in the caller's form.
  Frame* enclosing_object() {
    const auto found = std::find_if(frames_.rbegin(), frames_.rend(),
                                    [](const Frame& frame) { return frame.kind == Kind::object; });
    return found == frames_.rend() ? nullptr : &*found;
  }

  void write_lead() {
    restored += std::exchange(lead_, {});
    if (Frame* object = enclosing_object()) object->has_parts = true;
  }

  void end_value() {
    const Mode mode = std::exchange(mode_, Mode::between);
    if (mode == Mode::copy || mode == Mode::drop) return;
    if (mode == Mode::maybe_absent) return reread_held();
    const auto value = document_.parse(held_);
    if (!value) {
      mode_ = Mode::stopped;
    } else if (mode == Mode::key) {
      gap_ += held_;
      key_ = value->str();
    } else if (mode == Mode::pair_key) {
      lead_ = pair_lead(*value, enclosing_object()->has_parts);
    } else {
      write_lead();
      restored += reshaping_->restore_part(*held_shape_, *value);
    }
  }

  void close(char bracket) {
    const Frame frame = frames_.back();
    frames_.pop_back();
    key_.reset();
    const std::string gap = std::exchange(gap_, {});
    if (frame.kind == Kind::object || frame.kind == Kind::array) {
      if (!contains(gap, ",")) restored += gap;
      restored += bracket;
    } else if (frame.kind == Kind::pairs && frame.shape->bare_pairs) {
      close('}');
    } else if (frame.kind == Kind::at_most_one && frame.position == 0 && !frame.may_be_absent) {
      write_lead();
      restored += "null";
    }
  }

  std::shared_ptr<const Reshaping> reshaping_;
  std::vector<Frame> frames_;
  Mode mode_ = Mode::between;
  bool begun_ = false;
  ValueScanner scanner_;
  std::string gap_;  // what was read since the last value: white space, a comma, a key
  std::optional<std::string> key_;
  std::string lead_;  // what goes before the next value, unless that turns out to be absent
  std::string held_;
  const Shape* held_shape_ = nullptr;
  json::Document document_;
};

StreamRestorer::StreamRestorer(std::shared_ptr<const Reshaping> reshaping)
    : reader_(std::make_unique<Reader>(std::move(reshaping))) {}
StreamRestorer::StreamRestorer(StreamRestorer&&) noexcept = default;
StreamRestorer& StreamRestorer::operator=(StreamRestorer&&) noexcept = default;
StreamRestorer::~StreamRestorer() = default;

std::string_view StreamRestorer::feed(std::string_view piece) {
  reader_->restored.clear();
  for (const char c : piece) reader_->take(c);
  return reader_->restored;
}

}  // namespace backstop::schema
