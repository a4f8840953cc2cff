#include "report/render/formats.h"

#include "base/ids.h"
#include "report/holder_stacks.h"
#include "report/json_writer.h"
#include "report/render/text_writer.h"

namespace heapspy {

void render(const Report& report, Format format, const TextOptions& options, const Writer& write) {
  constexpr std::array others = {write_json,  write_html,       write_folded,
                                 write_pprof, write_speedscope, write_massif};
  if (format == Format::text) {
    write_text(report, options, write);
  } else if (format >= Format::folded && (options.by_holder || report.is_only_a_scan())) {
    others.at(raw(format) - 1)(holders_as_stacks(report), write);
  } else {
    others.at(raw(format) - 1)(report, write);
  }
}

}  // namespace heapspy
