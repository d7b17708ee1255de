#include "backstop/core/random.hpp"

#include <random>

namespace backstop {
namespace {

std::mt19937_64& generator() {
  thread_local std::mt19937_64 instance = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return instance;
}

}  // namespace

std::string random_hex(std::size_t digits) {
  std::string text(digits, '0');
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < digits; ++i, bits >>= 4) {
    if (i % 16 == 0) bits = generator()();
    text[i] = "0123456789abcdef"[bits & 15];
  }
  return text;
}

double random_fraction() { return std::uniform_real_distribution<double>()(generator()); }

}  // namespace backstop
