#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/output_file.h"
#include "report/report.h"

namespace heapspy {

struct TextOptions {
  std::size_t top = 5;     // Findings, and other sites, to show.
  bool verbose = false;    // Every site, with whole stacks and paths.
  bool by_holder = false;  // An export has holders in place of stacks. That of a scan always has.
  // If it is set, a stack's frames are in its words.
  std::function<std::string(const Report::Frame&)> frame_text;
};

// Every line of the text report passes through here, so nothing from the target can control the
// terminal.
class TextPage {
 public:
  TextPage(const Report& report, const TextOptions& options, const Writer& write)
      : report_(report), options_(options), write_(write) {}

  const Report& report() const { return report_; }
  bool is_verbose() const { return options_.verbose; }
  std::size_t top_count() const { return options_.top; }
  // As many of them as are to be shown.
  auto top(const auto& items, std::optional<std::size_t> most = {}) const {
    const std::size_t shown = options_.verbose ? items.size() : most.value_or(options_.top);
    return std::span(items).first(std::min(items.size(), shown));
  }
  // Says how many `top` has left out, if any.
  void rest(std::string_view indent, std::size_t count, std::string_view noun,
            std::string_view remark = "") const;

  template <typename... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) const {
    write_line(fmt::format(format, std::forward<Values>(values)...));
  }
  void paragraph(std::string_view lead, std::string_view text) const;

  // With a mark at the frame that is blamed, and recursion folded.
  void stack(std::string_view indent, std::span<const std::uint32_t> frames,
             std::size_t blamed) const;

 private:
  void write_line(std::string_view text) const;

  const Report& report_;
  const TextOptions& options_;
  const Writer& write_;
};

}  // namespace heapspy
