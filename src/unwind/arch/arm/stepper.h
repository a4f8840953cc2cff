#pragma once

#include "unwind/arch/arm_family/stepper.h"
