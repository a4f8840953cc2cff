#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <span>
#include <string>
#include <vector>

#include "analysis/suppression_file.h"
#include "report/report.h"

namespace heapspy {

// The names by which suppression rules know a report's frames, indexed so that a rule is tried
// only on the sites that it could match.
class PatternIndex {
 public:
  using Pattern = SuppressionRule::FramePattern;
  using Name = std::uint32_t;

  explicit PatternIndex(const Report& report);

  // Sorted.
  std::vector<Name> matching(const Pattern& pattern) const;
  bool has_any(std::uint32_t frame, std::span<const Name> names) const;
  // Sorted.
  std::span<const std::uint32_t> sites_with(Name name) const { return sites_with_[name]; }

 private:
  // Those of one field.
  struct Table {
    absl::flat_hash_map<std::string, Name> by_text;
    std::string all;  // Each ends with a null byte.
    std::vector<std::pair<std::size_t, Name>> starts;
  };

  void add(Pattern::Field field, std::string_view text, std::vector<Name>& names);

  std::array<Table, 4> tables_;
  std::vector<std::vector<Name>> names_of_;
  std::vector<std::vector<std::uint32_t>> sites_with_;
};

}  // namespace heapspy
