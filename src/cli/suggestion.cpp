#include "suggestion.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "watch/core_scan.h"

namespace heapspy {

std::optional<std::string> suggest_for(const std::string& word, const std::string& command) {
  const auto suggest = [&](std::string_view words) {
    return fmt::format("did you mean `heapspy {} {}`?", words, word);
  };
  if (word.starts_with('-')) return std::nullopt;
  const bool is_pid = parse_integer<int>(word).has_value();
  if (is_pid && (command.empty() || command == "scan" || command == "doctor" || command == "clean"))
    return suggest(trim(command + " --pid"));
  std::error_code ignored;
  const bool is_file = std::filesystem::is_regular_file(word, ignored);
  if (command == "scan") {
    const bool is_path = is_file || word.starts_with("core") || word.find('/') != std::string::npos;
    return suggest(is_path ? "scan --core" : "scan --name");
  }
  if (!command.empty() || !is_file) return std::nullopt;
  return suggest(looks_like_core(word)             ? "scan --core"
                 : access(word.c_str(), X_OK) == 0 ? "run --"
                                                   : "report");
}

}  // namespace heapspy
