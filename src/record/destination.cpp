#include "record/destination.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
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
    try {
      output_ = collector_->connect(network_patience);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}; is `heapspy collect` listening there?", error.what()));
    }
  } else if (name_ == "-") {
    if (isatty(STDOUT_FILENO) != 0)
      throw UsageError(
          "a recording is binary; send it to a pipe or a file, and use ssh without -t");
    name_ = "standard output";
    output_ = Descriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else {
    output_ = Descriptor(
        open(name_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, DEFFILEMODE));
    empties_at_first_use_ = true;
  }
  if (!output_) throw UsageError(fmt::format("cannot write '{}': {}", name_, errno_text(errno)));
}

Descriptor Destination::use() {
  const bool is_first = !std::exchange(is_used_, true);
  if (collector_ && !is_first) return {};
  // It fails, rightly, on a pipe or a device.
  if (is_first && empties_at_first_use_) [[maybe_unused]]
    const int result = ftruncate(output_.get(), 0);
  return Descriptor(fcntl(output_.get(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace heapspy
