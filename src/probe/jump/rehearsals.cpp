#include "probe/jump/rehearsals.h"

namespace heapspy {

std::optional<std::string> objection_to_cloning(Target& target) {
  target.permission.survey();
  if (target.permission.has_filters()) return "it runs under a seccomp filter";
  return std::nullopt;
}

}  // namespace heapspy
