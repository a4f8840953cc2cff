#pragma once

#include "report/report.h"

namespace heapspy {

Losses losses_of(const Report::Site& site);
Losses losses_of(const Report& report, const Report::Finding& finding);
Losses total_losses(const Report& report);

}  // namespace heapspy
