#include "record/destination.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace heapspy {

Destination::Destination(std::string name) : name_(std::move(name)) {
  constexpr std::string_view scheme = "tcp://";
  if (name_.find("://") != std::string::npos) {
    if (name_.starts_with(scheme))
      collector_ = Endpoint::parse(std::string_view(name_).substr(scheme.size()));
    if (!collector_ || collector_->port == 0)
      throw UsageError(fmt::format("--record wants FILE, - or tcp://HOST:PORT, not '{}'", name_));
    return;
  }
  const OutputFile& file = file_.emplace(name_);
  if (file.is_terminal())
    throw UsageError("a recording is binary; send it to a pipe or a file, and use ssh without -t");
  if (name_ == "-") name_ = "standard output";
}

void Destination::open() {
  if (file_) {
    output_ = file_->open_to_append();
    return;
  }
  try {
    output_ = collector_->connect(network_patience);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}; is `heapspy collect` listening there?", error.what()));
  }
}

Descriptor Destination::use() {
  const bool is_first = !std::exchange(is_used_, true);
  if (collector_ && !is_first) return {};
  if (is_first && file_ && !file_->is_stream()) [[maybe_unused]]
    const int result = ftruncate(output_.get(), 0);
  return Descriptor(fcntl(output_.get(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace heapspy
