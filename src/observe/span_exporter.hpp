#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "backstop/config/settings.hpp"
#include "backstop/provider/origin.hpp"
#include "observe/batch_writer.hpp"
#include "observe/lines.hpp"

namespace backstop::observe {

struct Collector {
  config::Otel settings;
  provider::Location location;
};

// Sends spans to an OTLP collector, in batches and from a thread of its own.
class SpanExporter {
 public:
  // `complain` hears when sending begins to fail.
  explicit SpanExporter(std::function<void(std::string_view)> complain);

  // Also for the spans that are waiting, so that a reload never waits for the old collector. Null drops them.
  void send_to(std::shared_ptr<const Collector> collector);
  void add(const RequestRecord& request, WallTime end);

  std::uint64_t exported() const;
  std::uint64_t dropped() const { return writer_.dropped(); }

 private:
  class Sender;
  std::shared_ptr<Sender> sender_;
  BatchWriter writer_;
};

}  // namespace backstop::observe
