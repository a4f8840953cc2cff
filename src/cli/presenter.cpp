#include "presenter.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "analysis/gate.h"
#include "analysis/suppression.h"
#include "base/error.h"
#include "control/console.h"
#include "out_of_memory.h"
#include "report/json_writer.h"

namespace heapspy {

Presenter::Presenter(const Presentation& presentation)
    : presentation_(presentation), json_(presentation.json_path), output_(presentation.output) {
  for (const std::string& path : presentation.suppression_files) {
    const BlameForMemory blame(path);
    std::ranges::move(read_suppressions(path), std::back_inserter(rules_));
  }
  if (presentation.format == Format::pprof && output_.is_standard_output() &&
      isatty(STDOUT_FILENO) != 0) {
    throw UsageError("pprof is a binary format; give -o FILE");
  }
}

void Presenter::apply_suppressions(Report& report) const {
  suppress(report, rules_);
}

std::string Presenter::save_json(const Report& report) const {
  if (report.processes.empty()) throw TargetError("no process has been watched yet", "");
  const std::string path = presentation_.json_path.value_or("-") != "-"
                               ? *presentation_.json_path
                               : fmt::format("heapspy-{}.json", report.processes.at(0).pid);
  OutputFile(path).write([&](const Writer& write) { write_json(report, write); });
  return path;
}

ExitStatus Presenter::present(const Report& report) const {
  // Whichever output fails, the other still gets the report.
  std::exception_ptr failure;
  try {
    if (json_) json_->write([&](const Writer& write) { write_json(report, write); });
  } catch (const UsageError&) {
    failure = std::current_exception();
  }
  if (!json_ || !json_->is_standard_output() || !output_.is_standard_output()) {
    output_.write([&](const Writer& write) {
      render(report, presentation_.format, presentation_.text, write);
    });
  }
  if (failure) std::rethrow_exception(failure);
  if (!presentation_.fail_on) return ExitStatus::done;
  const Gate gate{*presentation_.fail_on, presentation_.min_rate.value_or(0),
                  presentation_.min_bytes.value_or(0)};
  if (fails(gate, report)) return ExitStatus::leak;
  const auto unchecked = find_unchecked(gate, report);
  if (unchecked) Console().say("the gate could not check everything: " + *unchecked);
  return unchecked ? ExitStatus::cannot_inspect : ExitStatus::done;
}

}  // namespace heapspy
