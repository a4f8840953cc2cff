#pragma once

#include "report/report.h"

namespace heapspy {

// Works out what a saved report may lack: its frames' roles, and its processes' balances. Its
// verdicts, findings and diagnoses stay as they were saved.
void bring_up_to_date(Report& report);

}  // namespace heapspy
