#pragma once

#include <mutex>
#include <utility>

namespace backstop::state {

// A value that is only reached through its lock: `guarded.lock()->member`.
template <class T>
class Guarded {
 public:
  Guarded() = default;
  explicit Guarded(T value) : value_(std::move(value)) {}

  struct Access {
    std::scoped_lock<std::mutex> held;
    T& value;
    T* operator->() const { return &value; }
  };
  Access lock() { return {std::scoped_lock(mutex_), value_}; }

 private:
  std::mutex mutex_;
  T value_;
};

}  // namespace backstop::state
