#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backstop/config/load.hpp"
#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"
#include "backstop/observe/gauges.hpp"
#include "backstop/observe/record.hpp"

namespace backstop::observe {

// Who reads the figures. A key that is limited in any way sees its own traffic and nothing else.
class Viewer {
 public:
  Viewer() = default;
  explicit Viewer(const config::Client* key);  // null where no key is needed

  bool sees_all() const { return !only_client_; }
  bool sees(std::string_view client) const { return sees_all() || client == *only_client_; }
  std::string_view only_client() const { return only_client_.value_or(""); }

 private:
  std::optional<std::string_view> only_client_;
};

// The log, the figures, the traces and the capture file. Safe to share between threads; never blocks on
// output.
class Observer {
 public:
  // JSON lines go to the descriptor `log_fd`; a negative one turns the log off.
  explicit Observer(int log_fd);
  ~Observer();  // writes what is left, but does not wait long for a blocked pipe or a dead collector

  // At the start and on each reload. After an error, nothing has changed.
  std::optional<Error> configure(const config::Settings& settings, const config::Environment& environment);
  std::optional<Error> set_capture(const config::Capture& capture);
  bool capturing() const;

  void record(RequestRecord&& request);

  enum class Level { info, warning, error };
  // A line about the process itself, such as "listening" or "reload_failed".
  void event(Level level, std::string_view name, std::string_view message);

  using Gauges = observe::Gauges;
  std::string metrics(const Gauges& gauges, const Viewer& viewer = {}) const;  // Prometheus text
  std::string stats(const Gauges& gauges, const Viewer& viewer = {}) const;    // JSON
  // The log line of a recent request, by Backstop's id, its trace id or the caller's x-request-id.
  std::optional<std::string> find_request(std::string_view id, const Viewer& viewer = {}) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// The page at /ui. It holds no data: it reads /stats, and asks for a key if that needs one.
std::string_view ui_page();
std::string_view ui_content_security_policy();

}  // namespace backstop::observe
