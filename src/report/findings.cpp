#include "report/findings.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <tuple>

#include "base/text.h"

namespace heapspy {
namespace {

bool is_runtime_library(std::string_view path) {
  const std::string_view name = base_name(path);
  return std::ranges::any_of(std::array{"libc.so", "libstdc++.so", "libc++.so", "ld-",
                                        "libjemalloc", "libtcmalloc", "libmimalloc"},
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

// Such as xmalloc, ngx_palloc, PyMem_RawMalloc, g_strdup and anything in the standard library.
bool has_wrapper_name(std::string_view function) {
  for (const char* prefix : {"operator new", "std::", "__gnu_cxx::", "alloc::", "<alloc::",
                             "core::", "__rust_", "__rdl_"}) {
    if (function.starts_with(prefix)) return true;
  }
  std::string name(function.substr(0, function.find_first_of("(<")));
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  name.erase(name.find_last_not_of("0123456789_") + 1);
  return std::ranges::any_of(std::array{"alloc", "alloc_n", "memalign", "strdup", "strndup",
                                        "memdup", "allocate", "alloc_usable", "mmap"},
                             [&](const char* suffix) { return name.ends_with(suffix); });
}

bool is_wrapper(const Report::Frame& frame) {
  return is_runtime_library(frame.module.value_or("")) ||
         has_wrapper_name(frame.function.value_or(""));
}

auto suspicion(const Report::Site& site) {
  const bool leaks = is_leak(site.verdict);
  const auto suspect = static_cast<double>(site.suspect_bytes.value_or(site.live_bytes));
  return std::tuple(leaks, site.verdict != Verdict::transient,
                    leaks ? site.resident_growth() : suspect * site.resident_share(),
                    site.live_bytes, site.allocated_bytes);
}

auto place_of(const Report::Site& site, const Report::Frame& frame) {
  return std::tuple(site.pid, frame.module, frame.function, frame.file, frame.line,
                    frame.line ? 0 : frame.offset);
}

}  // namespace

std::size_t blamed_frame(const Report& report, const Report::Site& site) {
  for (std::size_t depth = 1; depth < site.stack.size(); ++depth) {
    if (!is_wrapper(report.frames[site.stack[depth]])) return depth;
  }
  return site.stack.size() > 1 ? 1 : 0;
}

void rank(Report& report) {
  std::ranges::stable_sort(report.sites, std::greater(), suspicion);
  std::vector<Report::Finding> findings;
  std::map<decltype(place_of({}, {})), std::size_t> finding_at;
  for (std::size_t index = 0; index < report.sites.size(); ++index) {
    const Report::Site& site = report.sites[index];
    if (!is_leak(site.verdict) || site.suppressed || site.stack.empty()) continue;
    const Report::Frame& frame = report.frames[site.stack[blamed_frame(report, site)]];
    const auto [place, is_new] = finding_at.try_emplace(place_of(site, frame), findings.size());
    if (is_new) {
      findings.push_back({.verdict = site.verdict,
                          .function = frame.function,
                          .file = frame.file,
                          .line = frame.line,
                          .sites = {}});
    }
    Report::Finding& finding = findings[place->second];
    finding.sites.push_back(index);
    finding.live_bytes += site.live_bytes;
    finding.growth_bytes_per_second += site.growth_bytes_per_second;
  }
  std::ranges::stable_sort(findings, std::greater(), [&](const Report::Finding& finding) {
    double growth = 0;
    for (const std::size_t site : finding.sites) growth += report.sites[site].resident_growth();
    return growth;
  });
  report.findings = std::move(findings);
}

}  // namespace heapspy
