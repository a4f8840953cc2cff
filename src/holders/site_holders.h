#pragma once

#include "holders/owners.h"
#include "holders/samples.h"

namespace heapspy {

// Who holds most of each site's sampled bytes, or the cycle in which they are lost.
std::map<std::uint32_t, SiteHolder> find_site_holders(HeapModel& model, Owners& owners,
                                                      const ScanRequest& request,
                                                      std::span<const SampledCell> samples);

}  // namespace heapspy
