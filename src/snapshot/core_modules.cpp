#include "snapshot/core_modules.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/input_file.h"
#include "symbols/image_in_memory.h"

namespace heapspy {
namespace {

// libdw opens the paths that a core names, and has no way to be told otherwise. One may be a FIFO
// or a device, and none is under --sysroot. While this lives, every open fails before its path is
// looked at.
class NoNewDescriptors {
 public:
  NoNewDescriptors() {
    getrlimit(RLIMIT_NOFILE, &usual_);
    const rlimit none{0, usual_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
  }
  NoNewDescriptors(const NoNewDescriptors&) = delete;
  NoNewDescriptors& operator=(const NoNewDescriptors&) = delete;
  ~NoNewDescriptors() { setrlimit(RLIMIT_NOFILE, &usual_); }

 private:
  rlimit usual_{};
};

// A file of debug information has the build id and the layout too, but no contents.
bool is_file_of(const ElfImage& file, const ElfImage& first_page) {
  return std::ranges::equal(
      file.segments(), first_page.segments(), [](const Segment& ours, const Segment& theirs) {
        return ours.address == theirs.address && ours.memory_size == theirs.memory_size &&
               ours.file_size == theirs.initialised_size;
      });
}

// Null unless all of its code and constants were dumped, as those of the vdso always are. gcore
// also dumps a file that has been deleted.
std::shared_ptr<ElfImage> read_image_from_core(const CoreFile& core, const Module& module,
                                               Address header) {
  std::uint64_t size = 0;
  for (const Segment& segment : module.image->segments()) {
    if (segment.writable) continue;
    const AddressRange range = module.range_of(segment);
    const CoreFile::Segment* const dump = core.segment_at(range.start);
    if (dump == nullptr || range.end < range.start ||
        range.end > dump->mapping.range.start + dump->stored) {
      return nullptr;
    }
    size += range.size();
  }
  // A file has some padding between its segments.
  return read_image_from_memory(core, header, 4 * Address(size).align_up(page_size).value());
}

}  // namespace

CoreModules::CoreModules(const CoreFile& core, DebugFiles& files,
                         const std::optional<std::string>& program, const ScanProgress& progress)
    : core_(core), files_(files), program_path_(program) {
  if (program) {
    const Descriptor file = Descriptor::open_regular(*program, O_RDONLY);
    if (!file)
      fail_to_read(*program, errno == EINVAL ? "it is no regular file" : errno_text(errno));
    program_ = ElfImage::open(file);
    if (!program_) fail_to_read(*program, "it is not a program");
  }
  for (const Sighting& sighting : list_with_libdw()) {
    progress("finding the core's libraries", 0);
    std::optional<Module> module = place(sighting);
    if (!module || (!extents_.empty() && sighting.range.start < extents_.back().end)) continue;
    module->id = ModuleId{static_cast<std::uint32_t>(all_.size() + 1)};
    if (auto image = find_image(*module, sighting)) module->image = std::move(image);
    all_.push_back(std::move(*module));
    extents_.push_back(sighting.range);
  }
}

std::vector<CoreModules::Sighting> CoreModules::list_with_libdw() const {
  static constexpr Dwfl_Callbacks no_files{};
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&no_files), dwfl_end);
  if (!session) throw std::bad_alloc();
  {
    const NoNewDescriptors guard;
    dwfl_core_file_report(session.get(), core_.handle(), nullptr);
    dwfl_report_end(session.get(), nullptr, nullptr);
  }
  std::vector<Sighting> sightings;
  const auto add = [](Dwfl_Module* module, void** /*user_data*/, const char* name, Dwarf_Addr start,
                      void* list) noexcept -> int {
    Dwarf_Addr end = 0;
    dwfl_module_info(module, nullptr, nullptr, &end, nullptr, nullptr, nullptr, nullptr);
    const unsigned char* id = nullptr;
    GElf_Addr place = 0;
    const int size = dwfl_module_build_id(module, &id, &place);
    static_cast<std::vector<Sighting>*>(list)->push_back(
        {{Address(start), Address(std::max(start, end))}, name, build_id_text(id, size)});
    return DWARF_CB_OK;
  };
  dwfl_getmodules(session.get(), add, &sightings, 0);
  std::ranges::sort(sightings, {}, [](const Sighting& each) { return each.range.start; });
  return sightings;
}

// Empty for a file that is only mapped as data.
std::optional<Module> CoreModules::place(const Sighting& sighting) const {
  const Address start = sighting.range.start;
  Module module{.image = ElfImage::from_bytes(core_.read_bytes(start, page_size))};
  if (!module.image) return std::nullopt;
  const std::vector<Segment>& segments = module.image->segments();
  const auto code = std::ranges::find(segments, true, &Segment::executable);
  if (code == segments.end()) return std::nullopt;
  module.bias = start - Address(segments.front().address).align_down(page_size);
  module.range = module.range_of(*code);
  // gcore writes no segment for code that is as it is in its file.
  const CoreFile::Segment* const mapped = core_.segment_at(module.range.start);
  if (mapped != nullptr && !mapped->mapping.executable) return std::nullopt;

  const Mapping* const file = find_mapping(core_.notes().files, start);
  module.path = file != nullptr ? without_deletion_mark(file->path)
                : start == core_.notes().auxiliary(AT_SYSINFO_EHDR) ? "[vdso]"
                                                                    : sighting.name;
  return module;
}

std::shared_ptr<ElfImage> CoreModules::find_image(const Module& module, const Sighting& sighting) {
  const auto is_right = [&](const ElfImage& file) {
    return file.build_id() == sighting.build_id && is_file_of(file, *module.image);
  };
  const auto lack = [&](const std::optional<std::string>& other_build) {
    notices_.push_back({.kind = other_build ? NoticeKind::wrong_build : NoticeKind::file_not_found,
                        .subject = module.path,
                        .cause = other_build.value_or(""),
                        .build_id = sighting.build_id});
    return nullptr;
  };
  if (program_ && is_right(*program_)) return program_;
  if (program_ && sighting.range.contains(core_.notes().auxiliary(AT_ENTRY)))
    return lack(program_path_);

  const auto found = files_.find_loadable(module.path, sighting.build_id, is_right);
  if (found.image) return found.image;
  if (auto image = read_image_from_core(core_, module, sighting.range.start)) return image;
  // Without its notes, a core does not tell where its files were.
  return module.path.starts_with('/') ? lack(found.other_build) : nullptr;
}

std::vector<const Module*> CoreModules::loaded() const {
  std::vector<const Module*> modules;
  modules.reserve(all_.size());
  for (const Module& module : all_) modules.push_back(&module);
  return modules;
}

const Module* CoreModules::owner_of(Address address) const {
  const auto found = std::ranges::upper_bound(extents_, address, {}, &AddressRange::end);
  return found != extents_.end() && found->contains(address) ? &all_[found - extents_.begin()]
                                                             : nullptr;
}

const Module* CoreModules::module_at(Address address) {
  const Module* const module = owner_of(address);
  return module != nullptr && is_code(address) ? module : nullptr;
}

bool CoreModules::is_code(Address address) {
  if (const CoreFile::Segment* const segment = core_.segment_at(address))
    return segment->mapping.executable;
  const Module* const module = owner_of(address);
  return module != nullptr &&
         std::ranges::any_of(module->image->segments(), [&](const Segment& segment) {
           const AddressRange range = module->range_of(segment);
           return segment.executable && address >= range.start.align_down(page_size) &&
                  address < range.end;
         });
}

}  // namespace heapspy
