#pragma once

#include "attach/arch/arm_family/machine_state.h"
