#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace heapspy {

struct SuppressionRule {
  struct FramePattern {
    enum class Field : std::uint8_t { any, function, module, source, any_frames };

    Field field = Field::any;
    std::string glob;  // For fnmatch.
    int line = 0;      // Of a source, unless it is 0.
  };

  std::string name;
  std::string file;
  std::uint64_t line = 0;
  // From the allocator outwards. What is beyond the last does not matter.
  std::vector<FramePattern> frames;
  bool hides_directly_lost = true;
  bool hides_indirectly_lost = true;
  bool hides_reachable = true;
};

// Rules in LeakSanitizer's syntax, Valgrind's, or both. Valgrind's for other errors are passed
// over. Both throw a UsageError with the file and the line.
std::vector<SuppressionRule> read_suppressions(const std::string& path);
std::vector<SuppressionRule> parse_suppressions(std::string_view text, const std::string& name);

}  // namespace heapspy
