#pragma once

#include <map>

#include "gateway/batch/part_runner.hpp"

// What the caller gets of a batch whose parts have all ended.
namespace backstop::gateway {

struct AnsweredPart {
  split::Range items;
  PartAnswer kept;
};

struct MergedAnswer {
  dialect::Reply reply;
  std::string body;           // unless the caller streams
  Recorder::Entry entry = 0;  // of a part at the earliest target that answered any
  std::string_view provider_headers;
};

struct BatchResult {
  std::optional<MergedAnswer> merged;
  std::vector<Recorder::Entry> delivered;  // in that, or in the error's `partial`

  // Otherwise:
  std::optional<AttemptFailure> failure;  // if the answers do not fit together
  std::vector<std::size_t> failed_items;
  std::string error_members;
};

struct EndedBatch {
  const Request& request;
  const Payload& payload;
  const split::Batch& batch;
  const std::map<std::size_t, AnsweredPart>& answered;  // by first item
  std::span<const split::Range> failed;
};

// It may run on any thread, and more than once.
BatchResult merge_parts(const EndedBatch& ended);

void write_stream(const MergedAnswer& merged, const dialect::RequestView& request, CallerStream& stream);

}  // namespace backstop::gateway
