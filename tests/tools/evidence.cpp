// evidence freeze RECORDING   writes what the verdicts on its process would rest on
// evidence answer FILE        writes the report that such a file gives

#include <fstream>
#include <iostream>
#include <iterator>
#include <string_view>

#include "analysis/answer.h"
#include "analysis/findings.h"
#include "analysis/recording_report.h"
#include "frozen_evidence.h"
#include "json_text.h"

namespace heapspy {
namespace {

std::string freeze_recording(const std::string& path) {
  std::ifstream file(path);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  Recording recording;
  const auto add = [&](const Chunk& chunk) { recording.add(chunk); };
  ChunkFinder finder;
  finder.feed(bytes, add);
  finder.finish(add);
  DebugFiles debug_files{DebugSearch()};
  const Observations& observed = *recording.processes().at(0);
  Evidence evidence = gather_evidence(observed, recorded_names(observed, debug_files));
  // The census of types and holders is for the reader, and decides nothing.
  if (auto& scan = evidence.report.processes.front().scan) {
    scan = {scan->lost_bytes, scan->lost_blocks, scan->in_use_bytes, scan->allocator_free_bytes,
            scan->whole_heap};
  }
  evidence.report.processes.front().instance.reset();
  evidence.report.processes.front().command.resize(1);
  return freeze(evidence);
}

std::string answer_file(const std::string& path) {
  Evidence evidence = thaw(path);
  answer(evidence);
  rank(evidence.report);
  return to_json(evidence.report);
}

}  // namespace
}  // namespace heapspy

int main(int argc, char** argv) {
  using namespace heapspy;
  if (argc != 3) return 2;
  std::cout << (std::string_view(argv[1]) == "freeze" ? freeze_recording : answer_file)(argv[2]);
}
