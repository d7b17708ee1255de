// A continuation is accepted only if what is left out of it is the end of the text that the caller has, and
// the verdict does not depend on where its pieces end. The input is a whole answer. Its first bytes say how
// far back from its end the cut lies, and how much the continuation repeats.
#include "gateway/delivery/seam.hpp"

#include <cstdint>
#include <cstdlib>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

std::optional<std::size_t> overlap_of(std::string_view sent, std::string_view continuation,
                                      std::size_t piece_size) {
  Seam seam(sent);
  for (std::size_t at = 0; at < continuation.size() && seam.verdict() == Seam::Verdict::pending;
       at += piece_size)
    seam.add(continuation.substr(at, piece_size));
  seam.end();
  return seam.verdict() == Seam::Verdict::accepted ? std::optional(seam.overlap()) : std::nullopt;
}

}  // namespace
}  // namespace backstop::gateway

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using namespace backstop;
  if (size < 3) return 0;
  const std::string_view text(reinterpret_cast<const char*>(data) + 2, size - 2);
  const std::string_view sent = text.substr(0, text.size() - data[0] % text.size());
  const std::string_view continuation =
      text.substr(sent.size() - std::min<std::size_t>(data[1], sent.size()));

  const auto overlap = gateway::overlap_of(sent, continuation, 1 + size % 7);
  if (overlap != gateway::overlap_of(sent, continuation, text.size())) std::abort();
  if (overlap && !trim(sent).ends_with(trim(continuation.substr(0, *overlap)))) std::abort();
  if (gateway::turns_to_resume(sent).output != sent) std::abort();
  return 0;
}
