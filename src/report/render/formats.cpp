#include "report/render/formats.h"

#include "report/holder_stacks.h"
#include "report/json_writer.h"
#include "report/render/ci_results.h"
#include "report/render/text_writer.h"

namespace heapspy {

void render(const Report& report, Format format, const TextOptions& options, const Writer& write,
            const GateOutcome& outcome) {
  const auto write_stacks = [&](const auto& write_export) {
    if (!options.by_holder && !report.is_only_a_scan()) return write_export(report, write);
    write_export(holders_as_stacks(report), write);
  };
  switch (format) {
    case Format::text:
      return write_text(report, options, write, outcome);
    case Format::json:
      return write_json(report, write);
    case Format::html:
      return write_html(report, write);
    case Format::junit:
      return write_junit(collect_ci_results(report, outcome), write);
    case Format::sarif:
      return write_sarif(collect_ci_results(report, outcome), write);
    case Format::github:
      return write_github(collect_ci_results(report, outcome), write);
    case Format::folded:
      return write_stacks(write_folded);
    case Format::pprof:
      return write_stacks(write_pprof);
    case Format::speedscope:
      return write_stacks(write_speedscope);
    case Format::massif:
      return write_stacks(write_massif);
  }
}

}  // namespace heapspy
