#include "backstop/core/frames.hpp"

#include <cstring>

#include "backstop/core/text.hpp"

namespace backstop {
namespace {

class SseReader final : public FrameReader {
 public:
  void feed(std::string_view bytes) override {
    buffer_.erase(0, read_);
    searched_ -= read_;
    read_ = 0;
    buffer_ += bytes;
  }

  void close() override { closed_ = true; }

  Result<std::optional<Frame>> next() override {
    if (std::exchange(dispatched_, false)) {
      name_.clear();
      data_.clear();
      unframed_ = false;
    }
    if (const auto data = next_plain_event()) return Frame{{}, *data};
    while (const auto line = next_line()) {
      if (!line->empty()) {
        take(*line);
      } else if (data_.empty()) {
        name_.clear();
      } else {
        return dispatch();
      }
    }
    if (closed_ && !data_.empty()) return dispatch();
    release_large_buffers();
    return std::nullopt;
  }

  std::size_t pending() const override { return buffer_.size() - read_ + (dispatched_ ? 0 : data_.size()); }

 private:
  // Searches go by windows, lest a stream with one kind of line end be searched to its end for the other.
  static constexpr std::size_t window_size = 1024;

  std::optional<Frame> dispatch() {
    dispatched_ = true;
    return Frame{name_, std::string_view(data_).substr(0, data_.size() - 1)};
  }

  // The usual event, one short line of JSON and a blank one, is handed on where it lies.
  std::optional<std::string_view> next_plain_event() {
    constexpr std::string_view field = "data: ";
    const std::string_view window = std::string_view(buffer_).substr(read_, window_size);
    if (!data_.empty() || !name_.empty() || !window.starts_with("data: {")) return std::nullopt;
    const std::string_view line = window.substr(0, window.find('\n'));
    if (!window.substr(line.size()).starts_with("\n\n") || line.find('\r') != std::string_view::npos)
      return std::nullopt;
    searched_ = read_ += line.size() + 2;
    first_line_ = after_cr_ = false;
    return line.substr(field.size());
  }

  // A stream may stay open for long after a burst.
  void release_large_buffers() {
    constexpr std::size_t worth_keeping = 8 * 1024;
    if (buffer_.capacity() > worth_keeping && buffer_.size() - read_ < std::min(read_, worth_keeping)) {
      feed({});
      buffer_.shrink_to_fit();
    }
    if (data_.empty() && data_.capacity() > worth_keeping) data_.shrink_to_fit();
  }

  // Lines end in LF, CRLF or CR.
  std::optional<std::string_view> next_line() {
    const std::string_view text = buffer_;
    if (read_ < text.size() && std::exchange(after_cr_, false) && text[read_] == '\n') searched_ = ++read_;
    std::size_t end = std::string_view::npos;
    while (end == std::string_view::npos && searched_ < text.size()) {
      const std::string_view window = text.substr(searched_, window_size);
      const std::size_t lf = window.find('\n');
      const std::size_t found = std::min(lf, window.substr(0, lf).find('\r'));
      if (found != std::string_view::npos) end = searched_ + found;
      searched_ += window.size();
    }
    if (end == std::string_view::npos && (!closed_ || read_ == text.size())) return std::nullopt;
    end = std::min(end, text.size());
    std::string_view line = text.substr(read_, end - read_);
    after_cr_ = end < text.size() && text[end] == '\r';
    searched_ = read_ = std::min(end + 1, text.size());
    if (std::exchange(first_line_, false) && line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    return line;
  }

  void take(std::string_view line) {
    const auto value_after = [&](std::size_t prefix) {
      return line.substr(line.size() > prefix && line[prefix] == ' ' ? prefix + 1 : prefix);
    };
    if (line.starts_with("data:")) {
      if (!data_.empty() || !trim(value_after(5)).empty()) data_.append(value_after(5)) += '\n';
    } else if (line.starts_with("event:")) {
      name_ = trim(value_after(6));
    } else if (line.starts_with("error:")) {  // llama.cpp's own field
      name_ = "error";
      data_.append(value_after(6)) += '\n';
    } else if (unframed_ || (data_.empty() && (line.front() == '{' || line.front() == '['))) {
      unframed_ = true;
      data_.append(line) += '\n';
    }
  }

  std::string buffer_;
  std::size_t read_ = 0;      // what lies before has been taken
  std::size_t searched_ = 0;  // no line ends between read_ and here
  std::string name_;
  std::string data_;  // each line with its LF
  bool unframed_ = false;
  bool dispatched_ = false;
  bool after_cr_ = false;
  bool first_line_ = true;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<FrameReader> make_sse_reader() { return std::make_unique<SseReader>(); }

void append_sse(std::string& out, std::string_view name, std::string_view data) {
  if (!name.empty()) out.append("event: ").append(name) += '\n';
  out += "data: ";
  for (std::size_t end = data.find('\n'); end != std::string_view::npos; end = data.find('\n')) {
    out.append(data.substr(0, end)) += "\ndata: ";
    data.remove_prefix(end + 1);
  }
  out.append(data) += "\n\n";
}

}  // namespace backstop
