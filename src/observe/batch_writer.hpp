#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <thread>

namespace backstop::observe {

// Collects lines and hands them to an output in batches, from a thread of its own that sleeps when there are
// none. Adding a line never waits for the output: when too much is waiting, the line is dropped and counted.
class BatchWriter {
 public:
  // Takes whole lines and the number dropped since it was last called. Returns how many it could not write.
  // It can outlive the writer if it is blocked, so it must own all that it uses.
  using Output = std::function<std::uint64_t(std::string_view lines, std::uint64_t dropped)>;

  BatchWriter(Output output, std::size_t max_waiting_bytes);
  ~BatchWriter();

  enum class Urgency { batch, now };
  void add(std::string_view line, Urgency urgency = Urgency::batch);  // `line` ends in a newline
  std::uint64_t dropped() const;

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace backstop::observe
