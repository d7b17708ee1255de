#pragma once

#include <spdlog/fwd.h>

#include <memory>
#include <string_view>

#include "backstop/observe/observer.hpp"
#include "observe/batch_writer.hpp"

namespace backstop::observe {

// JSON lines to a descriptor that it does not own. It says in the log itself when lines were dropped.
class Log {
 public:
  explicit Log(int descriptor);

  void add(std::string_view request_line) { writer_->add(request_line); }
  void event(Observer::Level level, std::string_view name, std::string_view message);
  std::uint64_t dropped() const { return writer_->dropped(); }

 private:
  std::shared_ptr<BatchWriter> writer_;
  std::shared_ptr<spdlog::logger> events_;
};

}  // namespace backstop::observe
