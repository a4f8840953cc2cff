#pragma once

#include <string>

#include "report/report.h"

namespace heapspy {

// The site whose blocks are a pool's, if pools are what has grown most. Otherwise null.
const Report::Site* find_leading_pool(const Report& report);

// For a site that has a pool.
std::string slots_text(const Pool& pool);
std::string pool_text(const Report& report, const Report::Site& site);
std::string step_for_pool(const Pool& pool);
// The command that watches the slots. Empty if the pool's functions are not known.
std::string pool_command(const Report& report, const Report::Site& site);

}  // namespace heapspy
