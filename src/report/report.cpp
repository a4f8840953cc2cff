#include "report/report.h"

namespace heapspy {

double Report::Site::share_in(std::uint32_t index) const {
  if (!leaks_in || leaks_in->size() < 2) return 1;
  const auto place = std::ranges::lower_bound(*leaks_in, index);
  if (place == leaks_in->end() || *place != index) return 0;
  // Older merges kept only the sum.
  if (!leak_rates || leak_rates->size() != leaks_in->size() || resident_growth() <= 0)
    return 1 / static_cast<double>(leaks_in->size());
  return (*leak_rates)[place - leaks_in->begin()] / resident_growth();
}

}  // namespace heapspy
