#include "observe/span_exporter.hpp"

#include <fmt/format.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "observe/spans.hpp"

namespace backstop::observe {
namespace {

constexpr std::size_t max_waiting_span_bytes = 8 * 1024 * 1024;
constexpr std::size_t max_export_bytes = 1024 * 1024;
constexpr auto export_interval = std::chrono::milliseconds(500);
constexpr auto export_timeout = std::chrono::seconds(10);
constexpr int export_tries = 3;

bool may_pass_with_time(int status) {
  return status == 429 || status == 502 || status == 503 || status == 504;
}

}  // namespace

class SpanExporter::Sender {
 public:
  explicit Sender(std::function<void(std::string_view)> complain) : complain_(std::move(complain)) {}

  void set_collector(std::shared_ptr<const Collector> collector) {
    const std::lock_guard lock(mutex_);
    collector_ = std::move(collector);
  }
  std::shared_ptr<const Collector> collector() const {
    const std::lock_guard lock(mutex_);
    return collector_;
  }
  std::uint64_t exported() const { return exported_; }

  // Gives the number of spans that were lost.
  std::uint64_t send(std::string_view fields) {
    std::uint64_t lost = 0;
    for (const SpanBatch& batch : batches_of(fields, max_export_bytes)) {
      if (deliver(batch.fields)) {
        exported_ += batch.count;
      } else {
        lost += batch.count;
      }
    }
    return lost;
  }

 private:
  bool deliver(std::string_view fields) {
    for (int tries = 1;; ++tries) {
      const std::shared_ptr<const Collector> to = collector();
      if (!to) return false;
      const Result<net::Response> response = post(*to, fields);
      if (response && response->status / 100 == 2) {
        failing_ = false;
        return true;
      }
      if (tries < export_tries && (!response || may_pass_with_time(response->status))) {
        std::this_thread::sleep_for(export_interval * tries);
        continue;
      }
      if (!std::exchange(failing_, true)) {
        complain_(
            fmt::format("spans cannot be sent to {}: {}", to->location.origin->authority(),
                        response ? fmt::format("HTTP {}", response->status) : response.error().message));
      }
      return false;
    }
  }

  Result<net::Response> post(const Collector& to, std::string_view fields) {
    net::Outgoing request{.origin = to.location.origin,
                          .target = to.location.target.empty() ? "/" : to.location.target,
                          .headers = "content-type: application/x-protobuf\r\n",
                          .body = export_request(fields, to.settings)};
    for (const auto& [name, value] : to.settings.headers) net::append_header(request.headers, name, value);
    Result<net::Response> result;
    net::fetch(loop_, std::move(request), export_timeout, [&](Result<net::Response> response) {
      result = std::move(response);
      loop_.stop();
    });
    loop_.run();
    loop_.restart();
    return result;
  }

  mutable std::mutex mutex_;
  std::shared_ptr<const Collector> collector_;
  std::atomic<std::uint64_t> exported_ = 0;

  // Only the writer's thread uses these.
  net::Loop loop_;
  std::function<void(std::string_view)> complain_;
  bool failing_ = false;
};

SpanExporter::SpanExporter(std::function<void(std::string_view)> complain)
    : sender_(std::make_shared<Sender>(std::move(complain))),
      writer_([sender = sender_](std::string_view fields,
                                 std::uint64_t /*dropped*/) { return sender->send(fields); },
              max_waiting_span_bytes, export_interval) {}

void SpanExporter::send_to(std::shared_ptr<const Collector> collector) {
  sender_->set_collector(std::move(collector));
}

void SpanExporter::add(const RequestRecord& request, WallTime end) {
  const std::shared_ptr<const Collector> collector = sender_->collector();
  if (!collector) return;
  std::string fields;
  const std::size_t count = append_spans(fields, request, end, collector->settings.content);
  writer_.add(fields, BatchWriter::Urgency::batch, count);
}

std::uint64_t SpanExporter::exported() const { return sender_->exported(); }

}  // namespace backstop::observe
