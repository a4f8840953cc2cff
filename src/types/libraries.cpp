#include "types/libraries.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "types/relations.h"

namespace heapspy {
namespace {

constexpr auto installed_folders =
    std::to_array<std::string_view>({"/usr/include/", "/usr/local/include/", "/usr/lib/",
                                     "/usr/share/", "/opt/", "/nix/store/", "/rustc/"});
// Of package managers, and where projects customarily keep copies.
constexpr auto vendored_folders = std::to_array<std::string_view>(
    {"/.cargo/", "/cargo/registry/", "/.conan/", "/.conan2/", "/vcpkg_installed/", "/_deps/",
     "/deps/", "/external/", "/subprojects/", "/third_party/", "/third-party/", "/thirdparty/",
     "/3rdparty/", "/vendor/"});

// The start of the path, up to the innermost of those folders. Empty if it has none.
std::string_view library_folder_of(std::string_view path) {
  std::size_t length = 0;
  for (const std::string_view folder : installed_folders) {
    if (path.starts_with(folder)) length = folder.size();
  }
  for (const std::string_view folder : vendored_folders) {
    if (const std::size_t at = path.rfind(folder); at != std::string_view::npos)
      length = std::max(length, at + folder.size());
  }
  return path.substr(0, length);
}

struct Files {
  std::string declaring;  // Empty if it is not known.
  std::string unit;
};

Files files_of(Dwarf_Die entry) {
  Dwarf_Die unit{};
  const std::string_view file = declaring_file(entry);
  if (file.empty() || dwarf_diecu(&entry, &unit, nullptr, nullptr) == nullptr) return {};
  const auto in_full = [&](std::string_view name) {
    const std::filesystem::path folder = folder_of_unit(unit);
    return ("/" / folder / name).lexically_normal().string();
  };
  return {in_full(file), in_full(text_attribute(unit, DW_AT_name))};
}

}  // namespace

bool is_in_library_header(Dwarf_Die entry) {
  const Files files = files_of(entry);
  return !files.unit.starts_with(library_folder_of(files.declaring));
}

// All that a macro expands to has the place where it is used. Clang gives no columns, so there it
// may be a structure on one line, unless it has nothing but the ends of one list.
bool is_made_by_macro(Dwarf_Die record, const Type& type) {
  const auto place_of = [](Dwarf_Die entry) {
    return std::pair(number_attribute(entry, DW_AT_decl_line),
                     number_attribute(entry, DW_AT_decl_column));
  };
  const auto place = place_of(record);
  bool is_in_one_place = place.first && !type.fields.empty();
  for_each_child(record, [&](Dwarf_Die child) {
    if (tag_of(child) == DW_TAG_member || tag_of(child) == DW_TAG_inheritance)
      is_in_one_place &= place_of(child) == place;
  });
  return is_in_one_place &&
         (place.second || (type.fields.size() > 1 && sole_target_of(type) != nullptr));
}

bool is_own_function(Dwarf_Die function) {
  const std::string file = files_of(function).declaring;
  return !file.empty() && library_folder_of(file).empty();
}

}  // namespace heapspy
