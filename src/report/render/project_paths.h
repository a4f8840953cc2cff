#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "report/report.h"

namespace heapspy {

// Names files as a CI service knows them: relative to the working directory, which is taken for the
// project's root. Links are looked up on this machine, but a file need not exist here.
class ProjectPaths {
 public:
  struct File {
    std::string path;  // Outside the project, it is as the report has it.
    bool is_in_project = false;
  };

  ProjectPaths();

  // Empty if the working directory has been removed.
  std::optional<std::filesystem::path> root() const {
    return roots_.empty() ? std::nullopt : std::optional(roots_.front());
  }
  // The frame's source file. Empty if it has none.
  std::optional<File> source_of(const Report::Frame& frame) const;
  File program_at(const std::string& path) const;
  // With the root taken off the paths in it, so that it reads the same in every checkout.
  std::vector<std::string> relative_command(std::span<const std::string> command) const;

 private:
  std::optional<std::filesystem::path> within_root(const std::filesystem::path& path) const;
  std::optional<std::filesystem::path> find_relative(const std::filesystem::path& file,
                                                     const std::filesystem::path& module) const;

  // The real path, and then the one by which the shell came here, if that has a link in it.
  std::vector<std::filesystem::path> roots_;
  mutable std::map<std::pair<std::string, std::string>, File> sources_;  // By file and module.
};

}  // namespace heapspy
