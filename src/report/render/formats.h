#pragma once

#include <array>
#include <string_view>

#include "report/render/text_page.h"

namespace heapspy {

enum class Format : std::uint8_t { text, json, html, folded, pprof, speedscope, massif };

constexpr auto words_for(Format /*type*/) {
  return std::to_array<std::string_view>(
      {"text", "json", "html", "folded", "pprof", "speedscope", "massif"});
}

void render(const Report& report, Format format, const TextOptions& options, const Writer& write);

// Each in a file of its own. All of them weigh stacks by their live bytes.
void write_html(const Report& report, const Writer& write);
void write_folded(const Report& report, const Writer& write);
void write_pprof(const Report& report, const Writer& write);
void write_current_pprof(const Report& report,
                         const Writer& write);  // With the time, for scrapers.
void write_speedscope(const Report& report, const Writer& write);
void write_massif(const Report& report, const Writer& write);

}  // namespace heapspy
