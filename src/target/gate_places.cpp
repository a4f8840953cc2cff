#include "target/gate_places.h"

#include "attach/call_gate.h"

namespace heapspy {
namespace {

using GateSignature = std::remove_const_t<decltype(CallGate::signature)>;

std::optional<GateSignature> start_of(const Target& target, const CodeCave& cave) {
  if (cave.range.size() < CallGate::size) return std::nullopt;
  return target.process.read<GateSignature>(cave.range.start);
}

}  // namespace

std::vector<CodeCave> find_abandoned_gates(const Target& target) {
  std::vector<CodeCave> caves = find_code_caves(target.modules);
  std::erase_if(
      caves, [&](const CodeCave& cave) { return start_of(target, cave) != CallGate::signature; });
  return caves;
}

std::vector<Address> find_gate_places(const Target& target) {
  std::vector<Address> places;
  for (const CodeCave& cave : find_code_caves(target.modules)) {
    const auto start = start_of(target, cave);
    if (start && *start != CallGate::signature) places.push_back(cave.range.start);
  }
  return places;
}

}  // namespace heapspy
