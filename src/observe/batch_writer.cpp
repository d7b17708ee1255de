#include "observe/batch_writer.hpp"

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <string>
#include <utility>

namespace backstop::observe {
namespace {

// Written early at this size, so that the buffers stay small and in the CPU's cache.
constexpr std::size_t full_batch_bytes = 128 * 1024;
constexpr auto patience_at_exit = std::chrono::seconds(1);

// A closed pipe then shows as EPIPE in this thread, and the process's own signals go to other threads.
void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

}  // namespace

struct BatchWriter::Queue {
  std::size_t max_waiting_bytes = 0;
  Duration interval{};
  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  bool due = false;
  bool closing = false;
  bool finished = false;
  std::uint64_t dropped = 0;
  std::uint64_t untold = 0;

  void drain_into(const Output& output) {
    std::string batch;
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return closing || !waiting.empty(); });
      if (waiting.empty()) break;
      changed.wait_for(lock, interval, [&] { return closing || due; });
      due = false;
      batch.swap(waiting);
      const std::uint64_t to_tell = std::exchange(untold, 0);
      lock.unlock();

      const std::uint64_t lost = output(batch, to_tell);
      batch.clear();
      if (batch.capacity() > 4 * full_batch_bytes) batch.shrink_to_fit();

      lock.lock();
      dropped += lost;
      if (lost > 0) untold += lost + to_tell;
    }
    finished = true;
    changed.notify_all();
  }
};

BatchWriter::BatchWriter(Output output, std::size_t max_waiting_bytes, Duration interval)
    : queue_(std::make_shared<Queue>()) {
  queue_->max_waiting_bytes = max_waiting_bytes;
  queue_->interval = interval;
  thread_ = std::thread([queue = queue_, output = std::move(output)] {
    block_signals();
    queue->drain_into(output);
  });
}

BatchWriter::~BatchWriter() {
  std::unique_lock lock(queue_->mutex);
  queue_->closing = true;
  queue_->changed.notify_all();
  const bool finished = queue_->changed.wait_for(lock, patience_at_exit, [&] { return queue_->finished; });
  lock.unlock();
  if (finished) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

void BatchWriter::add(std::string_view items, Urgency urgency, std::uint64_t count) {
  Queue& queue = *queue_;
  std::unique_lock lock(queue.mutex);
  // Urgent lines are few and matter most, so they have room of their own.
  const std::size_t room = queue.max_waiting_bytes + (urgency == Urgency::now ? full_batch_bytes : 0);
  if (queue.waiting.size() >= room) {
    queue.dropped += count;
    queue.untold += count;
    return;
  }
  const bool first = queue.waiting.empty();
  queue.waiting += items;
  const bool falls_due = !queue.due && (urgency == Urgency::now || queue.waiting.size() >= full_batch_bytes);
  if (falls_due) queue.due = true;
  lock.unlock();
  if (first || falls_due) queue.changed.notify_one();
}

std::uint64_t BatchWriter::dropped() const {
  const std::lock_guard lock(queue_->mutex);
  return queue_->dropped;
}

}  // namespace backstop::observe
