#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"
#include "backstop/observe/record.hpp"

namespace backstop::observe {

// The log, the figures and the capture file. Safe to share between threads; never blocks on output.
class Observer {
 public:
  // JSON lines go to the descriptor `log_fd`; a negative one turns the log off.
  explicit Observer(int log_fd);
  ~Observer();  // writes what is left, but does not wait long for a blocked pipe

  // At the start and on each reload.
  std::optional<Error> set_capture(const config::Capture& capture);
  bool capturing() const;

  void record(RequestRecord&& request);

  enum class Level { info, warning, error };
  // A line about the process itself, such as "listening" or "reload_failed".
  void event(Level level, std::string_view name, std::string_view message);

  using Gauges = observe::Gauges;
  std::string metrics(const Gauges& gauges) const;  // Prometheus text
  std::string stats(const Gauges& gauges) const;    // JSON

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// The page at /ui. It holds no data: it reads /stats, and asks for a key if that needs one.
std::string_view ui_page();
std::string_view ui_content_security_policy();

}  // namespace backstop::observe
