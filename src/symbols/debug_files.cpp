#include "symbols/debug_files.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <lzma.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "symbols/debuginfod.h"

namespace heapspy {
namespace {

std::string why_not_fetched(int error) {
  if (error == ENOENT) return "no server in DEBUGINFOD_URLS has it";
  if (error == ECANCELED) return "heapspy was told to stop waiting for debuginfod";
  return "the debuginfod servers in DEBUGINFOD_URLS could not be asked: " + errno_text(error);
}

}  // namespace

Descriptor DebugFiles::open_in_target(const std::string& path) const {
  if (!target_root_) return {};
  return Descriptor::open_regular(fmt::format("/proc/self/fd/{}/{}", target_root_.get(), path),
                                  O_RDONLY);
}

Descriptor DebugFiles::open_programs_file(const std::string& path) const {
  return target_root_ ? open_in_target(path)
                      : Descriptor::open_regular(search_.sysroot.value_or("") + path, O_RDONLY);
}

std::shared_ptr<ElfImage> DebugFiles::try_paths(const std::vector<std::string>& paths,
                                                const Test& is_right, const std::string& build_id) {
  const auto consider = [&](const Descriptor& file, const std::string& name) {
    auto image = ElfImage::open(file);
    if (image && is_right(*image)) return image;
    if (image && (build_id.empty() || image->build_id() != build_id))
      rejected_.emplace(build_id, name);
    return std::shared_ptr<ElfImage>();
  };
  const auto open = [](const std::string& path) {
    return Descriptor::open_regular(path, O_RDONLY);
  };
  for (const std::string& path : paths) {
    std::vector<std::string> places;
    places.reserve(search_.directories.size() + 2);
    for (const std::string& directory : search_.directories) {
      places.push_back(fmt::format("{}/{}", directory, base_name(path)));
    }
    if (search_.sysroot) places.push_back(*search_.sysroot + path);
    places.push_back(path);
    for (const std::string& place : places) {
      if (auto image = consider(open(place), place)) return image;
    }
    if (auto image = consider(open_in_target(path), path)) return image;
  }
  return nullptr;
}

const std::multimap<std::string, std::string>& DebugFiles::index() {
  namespace fs = std::filesystem;
  if (index_) return *index_;
  index_.emplace();
  for (const std::string& directory : search_.directories) {
    std::error_code error;
    for (fs::recursive_directory_iterator entry(
             directory, fs::directory_options::skip_permission_denied, error);
         !error && entry != fs::recursive_directory_iterator() &&
         tell("looking through " + directory);
         entry.increment(error)) {
      const auto image = ElfImage::open(Descriptor::open_regular(entry->path(), O_RDONLY));
      if (image) index_->emplace(image->build_id(), entry->path());
    }
  }
  return *index_;
}

std::shared_ptr<ElfImage> DebugFiles::find(const std::string& build_id,
                                           std::vector<std::string> hints) {
  constexpr std::size_t shortest_id = 4;
  if (build_id.size() < shortest_id) return nullptr;
  // A stripped copy has the same id. It is better than nothing only for its symbols.
  std::shared_ptr<ElfImage> best;
  const auto is_right = [&](const ElfImage& image) { return image.build_id() == build_id; };
  const auto settles_it = [&](const std::string& path) {
    auto image = try_paths({path}, is_right, build_id);
    if (image && (!best || image->has_dwarf() || image->section(".symtab")))
      best = std::move(image);
    return best && best->has_dwarf();
  };
  hints.insert(hints.begin(), fmt::format("/usr/lib/debug/.build-id/{}/{}.debug",
                                          build_id.substr(0, 2), build_id.substr(2)));
  if (std::ranges::any_of(hints, settles_it)) return best;
  for (auto [entry, end] = index().equal_range(build_id); entry != end; ++entry) {
    if (settles_it(entry->second)) return best;
  }
  if (search_.debuginfod) {
    const auto [path, error] =
        fetch_from_debuginfod(build_id, [&] { return tell("asking debuginfod for " + build_id); });
    debuginfod_errors_[build_id] = error;
    if (error == 0) settles_it(path);
  }
  return best;
}

std::shared_ptr<ElfImage> DebugFiles::find(const Module& module) {
  std::vector<std::string> hints;
  GElf_Word checksum = 0;
  if (const char* const link = dwelf_elf_gnu_debuglink(module.image->handle(), &checksum)) {
    const std::string directory = module.path.substr(0, module.path.rfind('/') + 1);
    for (const std::string& place :
         {directory, directory + ".debug/", "/usr/lib/debug" + directory}) {
      hints.push_back(place + std::string(base_name(link)));
    }
  }
  const std::string build_id = module.image->build_id();
  if (build_id.empty()) {
    const auto has_checksum = [checksum](const ElfImage& image) {
      return lzma_crc32(image.file_bytes().data(), image.file_bytes().size(), 0) == checksum;
    };
    return try_paths(hints, has_checksum, build_id);
  }
  // A sysroot or a debug directory may hold the file itself, not stripped.
  if (search_.is_requested()) hints.push_back(module.path);
  return find(build_id, std::move(hints));
}

std::shared_ptr<ElfImage> DebugFiles::find_copy(const std::string& path,
                                                const std::string& build_id,
                                                const Test& looks_alike) {
  const auto is_right = [&](const ElfImage& image) {
    return image.build_id() == build_id && (!build_id.empty() || looks_alike(image));
  };
  auto copy = try_paths({path}, is_right, build_id);
  return copy ? copy : find(build_id, {});
}

DebugFiles::Loadable DebugFiles::find_loadable(const std::string& path, const std::string& build_id,
                                               const Test& is_right) {
  // Files without a build id all have the same entry.
  rejected_.erase(build_id);
  Loadable found{path.starts_with('/') ? try_paths({path}, is_right, build_id) : nullptr};
  if (!found.image && !build_id.empty()) {
    for (auto [entry, end] = index().equal_range(build_id); entry != end && !found.image; ++entry) {
      auto image = ElfImage::open(Descriptor::open_regular(entry->second, O_RDONLY));
      if (image && is_right(*image)) found.image = std::move(image);
    }
  }
  if (!found.image) found.other_build = rejected_for(build_id);
  return found;
}

std::optional<std::string> DebugFiles::rejected_for(const std::string& build_id) const {
  const auto found = rejected_.find(build_id);
  return found != rejected_.end() ? std::optional(found->second) : std::nullopt;
}

std::string DebugFiles::why_missing(const std::string& build_id) const {
  std::vector<std::string> causes;
  if (const auto other = rejected_for(build_id))
    causes.push_back(*other + " is from another build");
  if (const auto asked = debuginfod_errors_.find(build_id);
      asked != debuginfod_errors_.end() && asked->second != 0)
    causes.push_back(why_not_fetched(asked->second));
  return fmt::to_string(fmt::join(causes, ", and "));
}

std::shared_ptr<ElfImage> open_mini_debug_info(const ElfImage& image) {
  constexpr std::size_t largest = 256 << 20;
  const auto section = image.section(".gnu_debugdata");
  if (!section) return nullptr;
  const ByteView packed = section->bytes();
  for (std::size_t size = 1 << 20; size <= largest; size *= 4) {
    Bytes bytes(size);
    std::uint64_t memory_limit = largest;
    std::size_t read = 0;
    std::size_t written = 0;
    const lzma_ret result =
        lzma_stream_buffer_decode(&memory_limit, 0, nullptr, packed.data(), &read, packed.size(),
                                  bytes.data(), &written, bytes.size());
    bytes.resize(written);
    if (result != LZMA_BUF_ERROR)
      return result == LZMA_OK ? ElfImage::from_bytes(std::move(bytes)) : nullptr;
  }
  return nullptr;
}

}  // namespace heapspy
