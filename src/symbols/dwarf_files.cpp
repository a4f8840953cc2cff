#include "symbols/dwarf_files.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "symbols/dwarf_entry.h"

namespace heapspy {
namespace {

namespace fs = std::filesystem;

// The name of the file that has the rest of a split unit. Empty for any other unit.
std::string_view split_file_of(const DwarfFiles::Unit& unit) {
  const std::string_view name = text_attribute(unit.lines, DW_AT_dwo_name);
  return name.empty() ? text_attribute(unit.lines, DW_AT_GNU_dwo_name) : name;
}

// libdw opens whatever a split unit names, and would wait for ever on a pipe.
bool is_safe_to_open(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  return !fs::exists(status) || fs::is_regular_file(status);
}

std::string too_old_for(std::string_view what, std::string_view release) {
  return fmt::format("{}, which needs elfutils {}, and heapspy has {}", what, release,
                     dwfl_version(nullptr));
}

bool has_libdw(std::string_view release) {
  return dwfl_version(nullptr) >= release;
}

}  // namespace

DwarfFiles::DwarfFiles(std::shared_ptr<ElfImage> image, const std::string& path,
                       DebugFiles& debug_files) {
  if (!open(own_, std::move(image)) || !open_shared(path, debug_files)) return;
  list_units();
  if (std::ranges::any_of(units_, [](const Unit& unit) { return !split_file_of(unit).empty(); }))
    add_split_units(path);
}

bool DwarfFiles::open(File& file, std::shared_ptr<ElfImage> image) {
  constexpr std::uint32_t zstd = 2;  // ELFCOMPRESS_ZSTD, which older headers lack.
  file.image = std::move(image);
  file.dwarf.reset(dwarf_begin_elf(file.image->handle(), DWARF_C_READ, nullptr));
  // libdw passes over a section that it cannot unpack.
  for (const char* const section : {".debug_info", ".debug_str"}) {
    if (const auto packing = file.image->packing_of(section)) {
      why_unread_ = packing == zstd && !has_libdw("0.189")
                        ? too_old_for("its sections are packed with zstd", "0.189") +
                              ". Unpack them with objcopy --decompress-debug-sections"
                        : fmt::format("libelf cannot unpack its section {}", section);
      return false;
    }
  }
  return file.dwarf != nullptr;
}

// Left to itself, libdw would open whatever path the file names, and only in GNU's form.
bool DwarfFiles::open_shared(const std::string& path, DebugFiles& debug_files) {
  std::optional<Supplement> link = own_.image->supplement();
  const char* name = nullptr;
  const void* id = nullptr;
  if (const ssize_t size = dwelf_dwarf_gnu_debugaltlink(own_.dwarf.get(), &name, &id); size > 0)
    link = {name, build_id_text(id, size)};
  if (!link) return true;
  const fs::path beside = fs::path(path).parent_path() / link->path;
  auto image = debug_files.find(link->id, {beside, "/usr/lib/debug" + beside.string()});
  if (!image) {
    const std::string cause = debug_files.why_missing(link->id);
    why_unread_ = fmt::format(
        "dwz has moved part of it to {}, which was not found{}{}. Give its "
        "folder with --debug-dir",
        link->path, cause.empty() ? "" : ": ", cause);
    return false;
  }
  return open(shared_, std::move(image));
}

void DwarfFiles::list_units() {
  units_.clear();
  all_ = {own_.dwarf.get()};
  if (shared_.dwarf) {
    dwarf_setalt(own_.dwarf.get(), shared_.dwarf.get());
    all_.push_back(shared_.dwarf.get());
  }
  Dwarf_CU* unit = nullptr;
  Dwarf_Die entry{};
  while (dwarf_get_units(own_.dwarf.get(), unit, &unit, nullptr, nullptr, &entry, nullptr) == 0)
    units_.push_back({entry, entry});
}

// Only from a descriptor does libdw know where the file is, and so look beside it.
void DwarfFiles::reopen_by_name(const std::string& path) {
  File file{.descriptor = Descriptor::open_regular(path, O_RDONLY)};
  file.image = ElfImage::open(file.descriptor);
  const std::string id = own_.image->build_id();
  if (!file.image || id.empty() || file.image->build_id() != id) return;
  file.dwarf.reset(dwarf_begin(file.descriptor.get(), DWARF_C_READ));
  if (!file.dwarf || !file.image->has_dwarf()) return;
  std::swap(own_, file);
  list_units();
}

void DwarfFiles::add_split_units(const std::string& path) {
  std::error_code error;
  const fs::path file = fs::canonical(path, error);
  const fs::path package = file.string() + ".dwp";
  if (is_safe_to_open(package)) reopen_by_name(file);
  std::set<Dwarf*> seen;
  std::vector<fs::path> missing;
  for (Unit& unit : units_) {
    const std::string_view name = split_file_of(unit);
    if (name.empty()) continue;
    const fs::path built = file.parent_path() / text_attribute(unit.lines, DW_AT_comp_dir) / name;
    Dwarf_Die split{};
    if (is_safe_to_open(built) && is_safe_to_open(file.parent_path() / name))
      dwarf_cu_info(unit.lines.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
    if (split.addr == nullptr) {
      missing.push_back(built.lexically_normal());
      continue;
    }
    unit.contents = split;
    if (Dwarf* const other = dwarf_cu_getdwarf(split.cu); seen.insert(other).second)
      all_.push_back(other);
  }
  if (missing.empty()) return;
  why_unread_ =
      fs::is_regular_file(package, error) && !has_libdw("0.191")
          ? too_old_for("its split DWARF is in the package " + package.string(), "0.191")
          : fmt::format(
                "it has split DWARF, and {} is missing or from another build{}. That is read from "
                "where it was built, or from {}.dwp",
                missing.front().string(),
                missing.size() > 1 ? fmt::format(", as are {} more", missing.size() - 1) : "",
                path);
}

}  // namespace heapspy
