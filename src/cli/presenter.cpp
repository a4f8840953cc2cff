#include "presenter.h"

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
  if (presentation.format == Format::pprof && output_->is_terminal())
    throw UsageError("pprof is a binary format; give -o FILE");
  if (json_ && json_->is_standard_output() && output_->is_standard_output()) {
    if (presentation.format != Format::text)
      throw UsageError("--json and --format both want standard output; give -o FILE");
    output_.reset();
  } else if (json_ && json_->is_same_as(*output_) &&
             !(json_->is_stream() && output_->is_stream())) {
    throw UsageError("--json and -o need different files");
  }
}

std::vector<OutputFile> Presenter::outputs() const {
  std::vector<OutputFile> all;
  if (json_) all.push_back(*json_);
  if (output_) all.push_back(*output_);
  return all;
}

void Presenter::prepare(Report& report) const {
  finish_quotations(report, presentation_.secrets);
  suppress(report, rules_);
}

std::string Presenter::save_json(const Report& report) const {
  if (report.processes.empty()) throw TargetError("no process has been watched yet", "");
  const auto produce = [&](const Writer& write) { write_json(report, write); };
  if (!json_ || json_->name() == "-")
    return default_save_.write(report.processes.front().pid, produce);
  json_->write(produce, OutputFile::IfUnread::fail);
  return json_->name();
}

ExitStatus Presenter::present(const Report& report) const {
  // Whichever output fails, the other still gets the report.
  std::exception_ptr failure;
  try {
    if (json_) json_->write([&](const Writer& write) { write_json(report, write); });
  } catch (const UsageError&) {
    failure = std::current_exception();
  }
  if (output_) {
    output_->write([&](const Writer& write) {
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
