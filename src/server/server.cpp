#include "backstop/server/server.hpp"

#include <fmt/format.h>

#include <csignal>
#include <deque>
#include <thread>

#include "backstop/config/file_watch.hpp"
#include "backstop/core/text.hpp"
#include "backstop/server/front_door.hpp"
#include "server/allocator.hpp"
#include "server/process.hpp"

namespace backstop::server {
namespace {

using Level = observe::Observer::Level;

// The process: its threads, its listener, reloads and shutdown. All but run() happens on the first loop.
class Server : public std::enable_shared_from_this<Server> {
 public:
  explicit Server(const Options& options) : options_(options), observer_(options.log_fd) {}

  std::optional<Error> run() {
    const auto source = options_.read_source();
    if (auto error = source ? load(*source) : source.error()) return error;
    loaded_text_ = source->text;
    const config::Settings& settings = setup_->settings;
    const std::size_t threads = settings.threads > 0 ? settings.threads : default_threads();
    std::vector<net::Listener::Worker> workers;
    workers.reserve(threads);
    for (std::size_t i = 0; i < threads; ++i) {
      workers.push_back({&loops_.emplace_back(),
                         &doors_.emplace_back(gateway::Context{setup_, &schemas_, &observer_}, status_)});
    }
    auto listener = net::Listener::open(settings.listen.host, settings.listen.port, workers);
    if (!listener) return listener.error();
    listener_ = std::move(*listener);
    status_.listener = listener_.get();

    timer_.emplace(loops_.front());
    tidy_timer_.emplace(loops_.front());
    tidy_memory();
    loops_.front().on_signals({SIGTERM, SIGINT, SIGHUP}, [this](int signal) {
      if (signal == SIGHUP) {
        reload(true);
      } else {
        drain();
      }
    });
    if (!source->file_name.empty()) watch_file();
    const std::string url = url_of({settings.listen.host, listener_->port()});
    observer_.event(Level::info, "listening", url);
    if (const config::Limits& limits = settings.limits; limits.bytes_in_flight < limits.body) {
      observer_.event(Level::warning, "body_limit_lowered",
                      fmt::format("a body may have {} bytes, which is limits.bytes_in_flight; unless that is "
                                  "set, it follows the memory that the process may use",
                                  limits.bytes_in_flight));
    }
    if (options_.on_ready) loops_.front().post([&] { options_.on_ready(url); });

    std::vector<std::jthread> others;
    for (std::size_t i = 1; i < threads; ++i) others.emplace_back(&net::Loop::run, &loops_[i]);
    loops_.front().run();
    return std::nullopt;
  }

 private:
  std::optional<Error> load(config::Source source) {
    source.room = room_for_bodies();
    source.connections = room_for_connections();
    auto settings = config::load(source, options_.environment);
    if (!settings) return settings.error();
    if (options_.adjust) options_.adjust(*settings);
    // The socket stays where it is, and what is safe there was checked for that address alone.
    if (setup_ && !(settings->listen == setup_->settings.listen))
      return Error{"listen cannot change without a restart"};
    if (setup_ && settings->threads != setup_->settings.threads) {
      observer_.event(Level::warning, "restart_needed", "threads changes only with a restart");
    }
    auto setup = gateway::Setup::make(std::move(*settings), options_.environment, setup_.get());
    if (!setup) return setup.error();
    if (auto error = (*setup)->activate(observer_, options_.environment)) return error;
    setup_ = std::move(*setup);
    in_force_ = std::move(source);
    return std::nullopt;
  }

  // Left to itself, the allocator keeps what a burst has used.
  void tidy_memory() {
    tidy_timer_->set(Clock::now() + std::chrono::seconds(3), weak_from_this(), [this] { tidy_memory(); });
    for (net::Loop& loop : loops_) loop.post([&loop] { loop.tidy_memory(release_free_memory); });
  }

  // Comparing the text catches every way of changing a file, a swap of symbolic links included.
  void watch_file() {
    timer_->set(Clock::now() + std::chrono::milliseconds(500), weak_from_this(), [this] {
      watch_file();
      reload(false);
      // With the config in force, so that a bad edit of the file does not hold up a new key.
      if (files_.changed(setup_->settings.files)) apply(in_force_);
    });
  }

  void reload(bool asked) {
    const auto source = options_.read_source();
    if (!asked) {
      // A file that is missing or still changing is being written; half of it could be a valid config.
      if (!source || source->text == loaded_text_) return;
      if (std::exchange(seen_text_, source->text) != source->text) return;
    }
    if (source) loaded_text_ = source->text;
    apply(source);
  }

  void apply(const Result<config::Source>& source) {
    if (const auto error = source ? load(*source) : source.error()) {
      observer_.event(Level::error, "reload_failed", "the old config stays in force: " + error->message);
      return;
    }
    auto next_door = doors_.begin();
    for (net::Loop& loop : loops_) loop.post([&door = *next_door++, setup = setup_] { door.use(setup); });
    observer_.event(Level::info, "reloaded", source->file_name);
  }

  void drain() {
    if (status_.draining.exchange(true)) {  // a second signal does not wait
      stop();
      return;
    }
    listener_->drain();
    observer_.event(Level::info, "draining",
                    fmt::format("{} requests in flight", listener_->requests_in_flight()));
    // Callers need a moment to hear of it. But steady traffic would keep the process busy until the deadline,
    // and the last to come would be cut off.
    const Duration limit = setup_->settings.limits.drain;
    await_idle(Clock::now() + std::min<Duration>(limit / 5, std::chrono::seconds(5)), Clock::now() + limit);
  }

  void await_idle(Time last_admission, Time deadline) {
    timer_->set(Clock::now() + std::chrono::milliseconds(20), weak_from_this(), [=, this] {
      const Time now = Clock::now();
      status_.closed = now >= last_admission;
      if (listener_->requests_in_flight() == 0 || now >= deadline) {
        stop();
      } else {
        await_idle(last_admission, deadline);
      }
    });
  }

  void stop() {
    const std::size_t cut = listener_->requests_in_flight();
    observer_.event(cut == 0 ? Level::info : Level::warning, "stopped",
                    fmt::format("{} requests cut off", cut));
    status_.closed = true;
    timer_->cancel();
    for (net::Loop& loop : loops_) {
      loop.post([&loop] {
        loop.cut_requests(net::Cut::shutting_down);
        loop.post([&loop] { loop.stop(); });  // behind the sending of their last words
      });
    }
  }

  const Options& options_;
  observe::Observer observer_;
  state::SchemaCache schemas_;
  Status status_;
  std::shared_ptr<const gateway::Setup> setup_;
  config::Source in_force_;
  config::FileWatch files_;
  std::string loaded_text_;
  std::string seen_text_;
  std::deque<FrontDoor> doors_;
  std::deque<net::Loop> loops_;
  std::unique_ptr<net::Listener> listener_;
  std::optional<net::Timer> timer_;  // watches the file, and then the drain
  std::optional<net::Timer> tidy_timer_;
};

}  // namespace

std::optional<Error> run(const Options& options) {
  prepare_process();
  return std::make_shared<Server>(options)->run();
}

std::string url_of(const config::Address& address) {
  const std::string host = contains(address.host, ":") ? '[' + address.host + ']' : address.host;
  return fmt::format("http://{}:{}", host, address.port);
}

}  // namespace backstop::server
