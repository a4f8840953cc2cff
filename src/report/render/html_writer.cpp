#include <string_view>

#include "base/embedded_file.h"
#include "report/render/formats.h"
#include "report/render/page_data.h"

namespace heapspy {
HEAPSPY_EMBED(page_html, HEAPSPY_SOURCE "/src/report/html/page.html")
HEAPSPY_EMBED(page_css, HEAPSPY_SOURCE "/src/report/html/page.css")
HEAPSPY_EMBED(common_js, HEAPSPY_SOURCE "/src/report/html/common.js")
HEAPSPY_EMBED(overview_js, HEAPSPY_SOURCE "/src/report/html/overview.js")
HEAPSPY_EMBED(memory_js, HEAPSPY_SOURCE "/src/report/html/memory.js")
HEAPSPY_EMBED(findings_js, HEAPSPY_SOURCE "/src/report/html/findings.js")
HEAPSPY_EMBED(flame_js, HEAPSPY_SOURCE "/src/report/html/flame.js")
HEAPSPY_EMBED(page_js, HEAPSPY_SOURCE "/src/report/html/page.js")
HEAPSPY_EMBED(charts_css, HEAPSPY_SOURCE "/third_party/charts/charts.min.css")
HEAPSPY_EMBED(charts_js, HEAPSPY_SOURCE "/third_party/charts/charts.min.js")

void write_page(const Report& report, PageUpdates updates, const Writer& write) {
  std::string_view page = page_html();
  const auto up_to = [&](std::string_view marker) {
    write(page.substr(0, page.find(marker)));
    page.remove_prefix(page.find(marker) + marker.size());
  };
  up_to("/*STYLE*/");
  write(charts_css());
  write(page_css());
  up_to("/*DATA*/");
  write_page_data(report, updates, write);
  up_to("/*SCRIPT*/");
  for (const std::string_view script :
       {charts_js(), common_js(), overview_js(), memory_js(), findings_js(), flame_js(), page_js()})
    write(script);
  write(page);
}

void write_html(const Report& report, const Writer& write) {
  write_page(report, PageUpdates::none, write);
}

}  // namespace heapspy
