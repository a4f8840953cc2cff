#pragma once

#include "report/report.h"

namespace heapspy {

// Whose code a frame is, going by the frame alone.
FrameRole role_of(const Report::Frame& frame);

// Sets every frame's role, with what only the process and the other stacks show.
void classify_frames(Report& report);

}  // namespace heapspy
