#include "inspect/loop_staleness.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "inspect/loop_repetition.hpp"

namespace backstop::inspect {
namespace {

// Good answers do restate a passage or a listing once, so it takes two earlier times to be old.
constexpr std::uint8_t times_to_be_old = 2;
constexpr int old_to_outweigh_new = 11;

// A longer whole number is seldom data, and often what a calculation that has run away writes.
constexpr std::size_t most_digits_of_data = 9;

constexpr std::uint64_t spread(std::uint64_t bits) { return bits * 0x9E3779B97F4A7C15U; }

// Reads a text as symbols: a number, a run of spaces, or any other byte.
class SymbolReader {
 public:
  explicit SymbolReader(std::string_view text) : text_(text) {}

  bool at_end() const { return at_ == text_.size(); }
  std::size_t offset() const { return at_; }

  // Takes a symbol, and gives a hash of the last 16.
  std::uint16_t next() {
    older_ = (older_ << 8U) | (newer_ >> 56U);
    newer_ = (newer_ << 8U) | read_symbol();
    return static_cast<std::uint16_t>(spread(spread(older_) + newer_) >> 48U);
  }

 private:
  std::uint8_t read_symbol() {
    if (is_figure(text_[at_])) return read_number();
    const auto byte = static_cast<std::uint8_t>(text_[at_++]);
    while (byte == ' ' && !at_end() && text_[at_] == ' ') ++at_;
    setting_ = (setting_ << 8U) | byte;
    return byte;
  }

  std::uint8_t read_number() {
    const std::size_t start = at_;
    std::uint64_t value = 0;
    for (; !at_end() && is_figure(text_[at_]); ++at_) {
      value = value * 10 + static_cast<std::uint64_t>(text_[at_] - '0');
    }
    std::uint64_t& last = last_numbers_[spread(setting_) >> 54U];
    const std::uint64_t step = value - std::exchange(last, value);
    setting_ = (setting_ << 8U) | '0';
    const bool is_fraction = start > 0 && text_[start - 1] == '.';
    if (at_ - start > most_digits_of_data && !is_fraction) return 0;
    return static_cast<std::uint8_t>(spread(step) >> 56U);
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::uint64_t newer_ = 0;                         // the last eight symbols
  std::uint64_t older_ = 0;                         // and the eight before those
  std::uint32_t setting_ = 0;                       // the last four, with all numbers alike
  std::array<std::uint64_t, 1024> last_numbers_{};  // by the hash of their setting
};

}  // namespace

Staleness measure_staleness(std::string_view opening, std::string_view text) {
  std::array<std::uint8_t, 65536> times_seen{};

  // The stale end is the one in which old symbols most outweigh new ones (Kadane's algorithm).
  SymbolReader reader(text);
  std::size_t stale_from = 0;
  int lead = 0;
  while (!reader.at_end()) {
    std::uint8_t& times = times_seen[reader.next()];
    lead += times >= times_to_be_old ? 1 : -old_to_outweigh_new;
    if (times <= times_to_be_old) ++times;
    if (lead <= 0) {
      lead = 0;
      stale_from = reader.offset();
    }
  }

  Staleness staleness{.bytes = text.size() - stale_from};
  for (SymbolReader start(opening); !start.at_end();) {
    const bool starts_character = !is_continuation(opening[start.offset()]);
    if (times_seen[start.next()] <= times_to_be_old && starts_character) ++staleness.other_opening;
  }
  return staleness;
}

}  // namespace backstop::inspect
