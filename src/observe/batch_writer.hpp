#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <thread>

#include "backstop/core/time.hpp"

namespace backstop::observe {

// Collects items (lines or spans) and hands them to an output in batches, from a thread of its own that
// sleeps when there are none. Adding never waits for the output: when too much is waiting, items are dropped
// and counted.
class BatchWriter {
 public:
  // Takes whole items and the number dropped since it was last called. Returns how many it could not write.
  // It can outlive the writer if it is blocked, so it must own all that it uses.
  using Output = std::function<std::uint64_t(std::string_view items, std::uint64_t dropped)>;

  BatchWriter(Output output, std::size_t max_waiting_bytes,
              Duration interval = std::chrono::milliseconds(50));
  ~BatchWriter();

  enum class Urgency { batch, now };
  void add(std::string_view items, Urgency urgency = Urgency::batch, std::uint64_t count = 1);
  std::uint64_t dropped() const;

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace backstop::observe
