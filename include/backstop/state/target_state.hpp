#pragma once

#include <atomic>
#include <map>
#include <string>
#include <variant>

#include "backstop/dialect/request.hpp"
#include "backstop/schema/schema.hpp"
#include "backstop/state/circuit.hpp"
#include "backstop/state/expiring_map.hpp"
#include "backstop/state/guarded.hpp"
#include "backstop/state/pacer.hpp"
#include "backstop/state/rate_controller.hpp"
#include "backstop/state/silence_model.hpp"

namespace backstop::state {

// A target's circuits. Whether a call times out depends on the route's limits and on what the route asks, so
// each route has a circuit of its own for timeouts.
class Circuits {
 public:
  bool blocks(std::string_view route, Time now) const;
  void admit(std::string_view route, Time now, const config::Breaker& breaker);
  void succeeded(std::string_view route);
  Circuit& fed_by(FailureKind kind, std::string_view route);
  const Circuit& worst() const;

 private:
  Circuit shared_;
  std::map<std::string, Circuit, std::less<>> by_route_;  // only those with failures
};

// Requests whose silences are alike.
struct RequestKind {
  std::string_view route;
  bool generates = true;
  bool streamed = false;   // by the provider
  std::size_t schema = 0;  // a hash; 0 for none
  bool has_tools = false;
  int size_class = 0;
  dialect::Effort effort = dialect::Effort::unset;
  bool slow = false;

  static std::size_t schema_class_of(std::string_view schema);
  static int size_class_of(std::size_t bytes);
  std::size_t hash() const;
  std::string describe() const;
};

class SilenceModels {
 public:
  struct Entry {
    std::string route;
    std::string description;
    SilenceModel model;
    std::uint64_t last_used = 0;
  };
  SilenceModel& of(const RequestKind& kind);
  const std::unordered_map<std::size_t, Entry>& all() const { return entries_; }

 private:
  void evict();

  std::unordered_map<std::size_t, Entry> entries_;
  std::uint64_t uses_ = 0;
};

// What has been learned about one model at one provider. What is forgotten is learned again.
struct TargetFacts {
  Circuits circuits;
  std::optional<Time> last_reply;
  SilenceModels silences;
  // The quirks with which a corrected request was taken, by the shape of the request.
  ExpiringMap<dialect::Quirks, 256> lessons;
  // The plainer forms that it took after rejecting the first, by a hash of the schemas.
  ExpiringMap<schema::Profile, 1024> schema_forms;
  // The routes and schemas whose answers outgrew the default token limit, by a hash of both.
  ExpiringMap<std::monostate, 1024> needs_raised_limit;
};

using RatePacer = PacerOf<RateController>;

// How calls to a target are paced. The rates are nothing while they are not, or not by that measure.
struct Pace {
  std::optional<double> requests_per_second;
  std::optional<double> tokens_per_second;
  std::size_t queued = 0;
};

// Safe to share between threads.
class TargetState {
 public:
  explicit TargetState(const dialect::Quirks& quirks) : known_quirks(quirks) {}

  // Callers who pass on their own keys have quotas of their own.
  std::shared_ptr<RatePacer> pacer_for_key(std::string_view callers_key, Time now);
  Pace pace(Time now);  // of all keys together

  const dialect::Quirks known_quirks;
  Guarded<TargetFacts> facts;
  RatePacer pacer;                                  // for the provider's own keys
  std::atomic<std::size_t> waiting_for_limits = 0;  // its share of the queue at its provider's pacer

 private:
  Guarded<std::unordered_map<std::size_t, std::shared_ptr<RatePacer>>> pacers_by_key_;
};

}  // namespace backstop::state
