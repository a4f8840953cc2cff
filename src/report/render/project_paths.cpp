#include "report/render/project_paths.h"

#include <cstdlib>
#include <string_view>

namespace heapspy {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> path_under(const fs::path& root, const fs::path& path) {
  fs::path relative = path.lexically_relative(root);
  if (relative.empty() || *relative.begin() == "..") return std::nullopt;
  return relative;
}

// As in "/root/a", "--data=/root/a" or "cat /root/a", but not "/other/root/a".
void remove_root(std::string& word, const std::string& root) {
  constexpr std::string_view before_a_path = "=:, '\"";
  for (std::size_t at = word.find(root); at != std::string::npos; at = word.find(root, at)) {
    const bool starts_path = at == 0 || before_a_path.find(word[at - 1]) != std::string_view::npos;
    if (starts_path && at + root.size() < word.size()) {
      word.erase(at, root.size());
    } else {
      ++at;
    }
  }
}

}  // namespace

ProjectPaths::ProjectPaths() {
  std::error_code error;
  const fs::path real = fs::current_path(error);
  if (error) return;
  roots_.push_back(real);
  // Compilers record $PWD where it names the working directory.
  const char* const variable = std::getenv("PWD");
  const fs::path given = variable != nullptr ? variable : "";
  if (given.is_absolute() && given != real && fs::equivalent(given, real, error))
    roots_.push_back(given.lexically_normal());
}

// Version control knows a file by its real path. Only where a link leads out of the project, as to
// a build directory on another disk, is the link's name the better one.
std::optional<fs::path> ProjectPaths::within_root(const fs::path& path) const {
  if (roots_.empty()) return std::nullopt;
  std::error_code error;
  if (auto real = path_under(roots_.front(), fs::weakly_canonical(path, error))) return real;
  for (const fs::path& root : roots_) {
    if (auto named = path_under(root, path.lexically_normal())) return named;
  }
  return std::nullopt;
}

// A reproducible build records no directory, so "../src/a.c" is relative to the root or to a build
// directory that the module is in. The C library's "malloc/malloc.c" is neither, so the file must
// exist.
std::optional<fs::path> ProjectPaths::find_relative(const fs::path& file,
                                                    const fs::path& module) const {
  std::vector<fs::path> folders = {"."};
  for (fs::path folder = within_root(module).value_or("").parent_path(); !folder.empty();
       folder = folder.parent_path())
    folders.push_back(folder);
  for (const fs::path& folder : folders) {
    std::error_code error;
    if (!fs::is_regular_file(folder / file, error)) continue;
    if (auto found = within_root(fs::absolute(folder / file, error))) return found;
  }
  return std::nullopt;
}

std::optional<ProjectPaths::File> ProjectPaths::source_of(const Report::Frame& frame) const {
  if (!frame.file || frame.file->empty()) return std::nullopt;
  const auto [known, is_new] = sources_.try_emplace({*frame.file, frame.module.value_or("")});
  if (is_new) {
    const fs::path file = *frame.file;
    const auto found =
        file.is_absolute() ? within_root(file) : find_relative(file, frame.module.value_or(""));
    known->second = {found.value_or(file.lexically_normal()), found.has_value()};
  }
  return known->second;
}

ProjectPaths::File ProjectPaths::program_at(const std::string& path) const {
  const auto found = path.starts_with('/') ? within_root(path) : std::nullopt;
  return {found.value_or(fs::path(path).lexically_normal()), found.has_value()};
}

std::vector<std::string> ProjectPaths::relative_command(
    std::span<const std::string> command) const {
  std::vector<std::string> words(command.begin(), command.end());
  for (const fs::path& root : roots_) {
    // In a container the root may be "/", and "etc/passwd" would be no clearer.
    if (!root.has_relative_path()) continue;
    for (std::string& word : words) remove_root(word, root / "");
  }
  return words;
}

}  // namespace heapspy
