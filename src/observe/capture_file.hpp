#pragma once

#include <functional>
#include <string_view>

#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"
#include "observe/batch_writer.hpp"

namespace backstop::observe {

// Appends to a rotated file that only its owner can read. `complain` hears when writing begins to fail.
Result<BatchWriter::Output> capture_output(const config::Capture& capture,
                                           std::function<void(std::string_view)> complain);

}  // namespace backstop::observe
