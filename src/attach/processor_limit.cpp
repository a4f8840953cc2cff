#include "attach/processor_limit.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {

std::optional<double> find_processor_quota(std::span<const ControlGroup> groups) {
  std::optional<double> tightest;
  for (const ControlGroup& group : groups) {
    const auto read = [&](const char* name) {
      return std::string(trim(read_file(group.folder + name).value_or("")));
    };
    const std::string text = group.is_version_1
                                 ? read("/cpu.cfs_quota_us") + " " + read("/cpu.cfs_period_us")
                                 : read("/cpu.max");
    std::string_view rest = text;
    // A group without a quota has "max" or -1.
    const auto quota = parse_integer<std::uint64_t>(take_until(rest, ' '));
    const std::uint64_t period = parse_integer<std::uint64_t>(rest).value_or(0);
    if (!quota || period == 0) continue;
    const double processors = static_cast<double>(*quota) / static_cast<double>(period);
    tightest = std::min(processors, tightest.value_or(processors));
  }
  return tightest;
}

double usable_processors() {
  cpu_set_t allowed;
  const double count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::min(count,
                  find_processor_quota(list_control_groups(Pid{getpid()}, "cpu")).value_or(count));
}

}  // namespace heapspy
