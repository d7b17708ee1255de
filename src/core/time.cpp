#include "backstop/core/time.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "backstop/core/text.hpp"

namespace backstop {

std::optional<Duration> parse_duration(std::string_view text) {
  struct Unit {
    std::string_view name;
    double seconds;
  };
  static constexpr auto units = std::to_array<Unit>({{"ms", 0.001},
                                                     {"s", 1},
                                                     {"sec", 1},
                                                     {"second", 1},
                                                     {"seconds", 1},
                                                     {"m", 60},
                                                     {"min", 60},
                                                     {"minute", 60},
                                                     {"minutes", 60},
                                                     {"h", 3600},
                                                     {"hour", 3600},
                                                     {"hours", 3600},
                                                     {"d", 86400}});
  constexpr double longest = 10 * 366 * 86400.0;  // keeps every sum of a few durations inside 64 bits

  text = trim(text);
  double seconds = 0;
  bool first = true;
  do {
    double count = 0;
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
    if (error != std::errc() || !(count >= 0)) return std::nullopt;
    text = trim(text.substr(static_cast<std::size_t>(end - text.data())));
    const std::string_view name = text.substr(0, text.find_first_of("0123456789 "));
    const auto* unit = std::ranges::find(units, first && text.empty() ? "s" : name, &Unit::name);
    if (unit == units.end()) return std::nullopt;
    seconds += count * unit->seconds;
    text = trim(text.substr(name.size()));
    first = false;
  } while (!text.empty());
  if (seconds > longest) return std::nullopt;
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

std::string format_duration(Duration duration) {
  const auto ms = std::chrono::round<std::chrono::milliseconds>(duration).count();
  if (ms != 0 && ms % 3'600'000 == 0) return fmt::format("{}h", ms / 3'600'000);
  if (ms != 0 && ms % 60'000 == 0) return fmt::format("{}m", ms / 60'000);
  if (ms != 0 && ms < 1000) return fmt::format("{}ms", ms);
  return fmt::format("{}s", static_cast<double>(ms) / 1000);
}

}  // namespace backstop
