#pragma once

#include <utility>

namespace backstop::split {

// Shares out the calls that a batch may make. Each part that has not ended is sure of its first call and of
// one at a fallback, so that a model which fails on everything cannot use up the way to the next.
class CallBudget {
 public:
  struct Reserve {
    int first = 0;
    int fallback = 0;
    int total() const { return first + fallback; }
  };

  CallBudget(int calls, bool has_fallback)
      : spare_(calls), each_{.first = 1, .fallback = has_fallback ? 1 : 0} {}

  bool affords_halves(Reserve of_parent) const { return spare_ + of_parent.total() >= 2 * each_.total(); }
  Reserve reserve() {
    spare_ -= each_.total();
    return each_;
  }
  void release(Reserve& unused) { spare_ += std::exchange(unused, {}).total(); }

  // False if there is no call left for this part.
  bool spend(Reserve& own, bool at_fallback) {
    int* source = &spare_;
    if (own.first > 0) {
      source = &own.first;
    } else if (at_fallback && own.fallback > 0) {
      source = &own.fallback;
    }
    if (*source <= 0) return false;
    --*source;
    return true;
  }

 private:
  int spare_;
  Reserve each_;
};

}  // namespace backstop::split
