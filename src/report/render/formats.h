#pragma once

#include <array>
#include <string_view>

#include "report/render/gate_outcome.h"
#include "report/render/text_page.h"

namespace heapspy {

enum class Format : std::uint8_t {
  text,
  json,
  html,
  junit,
  sarif,
  github,
  folded,
  pprof,
  speedscope,
  massif
};

constexpr auto words_for(Format /*type*/) {
  return std::to_array<std::string_view>({"text", "json", "html", "junit", "sarif", "github",
                                          "folded", "pprof", "speedscope", "massif"});
}

// These say what passes and what fails, so they need a gate's outcome.
constexpr bool is_for_ci(Format format) {
  return format == Format::junit || format == Format::sarif || format == Format::github;
}

void render(const Report& report, Format format, const TextOptions& options, const Writer& write,
            const GateOutcome& outcome = {});

// Each in a file of its own. All of them weigh stacks by their live bytes.
void write_html(const Report& report, const Writer& write);
void write_folded(const Report& report, const Writer& write);
void write_pprof(const Report& report, const Writer& write);
void write_current_pprof(const Report& report,
                         const Writer& write);  // With the time, for scrapers.
void write_speedscope(const Report& report, const Writer& write);
void write_massif(const Report& report, const Writer& write);

struct CiResults;
void write_junit(const CiResults& all, const Writer& write);
void write_sarif(const CiResults& all, const Writer& write);
void write_github(const CiResults& all, const Writer& write);

}  // namespace heapspy
