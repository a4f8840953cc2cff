#include "presenter.h"

#include <algorithm>
#include <cstdio>

#include "analysis/gate_results.h"
#include "analysis/suppression.h"
#include "base/error.h"
#include "base/text.h"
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

Gate Presenter::gate() const {
  return {presentation_.fail_on.value_or(Gate::FailOn::growing), presentation_.min_rate.value_or(0),
          presentation_.min_bytes.value_or(0)};
}

void Presenter::write_output(const Report& report, const GateOutcome& outcome) const {
  if (!output_) return;
  output_->write([&](const Writer& write) {
    // GitHub sees a command only at the start of a line, and the program may not have ended its
    // own.
    if (presentation_.format == Format::github && presentation_.is_beside_program &&
        output_->is_stream())
      write("\n");
    render(report, presentation_.format, presentation_.text, write, outcome);
  });
}

// Whoever reads the log of a failed job must find the reason in it, even if the report is a file.
void Presenter::explain_status(const Report& report, const GateOutcome& outcome) const {
  const bool is_out_of_sight = output_ && !output_->is_stream() &&
                               (presentation_.is_for_ctest || is_for_ci(presentation_.format));
  if (is_out_of_sight && (outcome.fails() || !outcome.is_all_checked())) {
    const Writer write = [](std::string_view text) {
      static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
    };
    render(report, Format::text, presentation_.text, write, outcome);
  }
  if (outcome.fails()) return;
  if (const auto unchecked = find_unchecked(gate(), report))
    Console().say("the gate could not check everything: " + *unchecked);
}

ExitStatus Presenter::present(const Report& report, int program_status) const {
  const bool is_judged = presentation_.fail_on || is_for_ci(presentation_.format);
  GateOutcome outcome = is_judged ? apply_gate(gate(), report) : GateOutcome();
  outcome.is_asked_for = presentation_.fail_on.has_value();
  outcome.program_status = program_status;
  // Whichever output fails, the other still gets the report.
  std::exception_ptr failure;
  try {
    if (json_) json_->write([&](const Writer& write) { write_json(report, write); });
  } catch (const UsageError&) {
    failure = std::current_exception();
  }
  write_output(report, outcome);
  if (failure) std::rethrow_exception(failure);
  if (!outcome.is_asked_for) return ExitStatus::done;
  explain_status(report, outcome);
  if (outcome.fails()) return ExitStatus::leak;
  return outcome.is_all_checked() ? ExitStatus::done : ExitStatus::cannot_inspect;
}

void Presenter::present_nothing(std::string_view why, int program_status) const {
  if (is_for_ci(presentation_.format)) {
    write_output({}, {.unchecked_elsewhere = {std::string(why)}, .program_status = program_status});
  } else if (presentation_.is_for_ctest && output_) {
    output_->write([&](const Writer& write) { write(printable(why) + "\n"); });
  }
}

}  // namespace heapspy
