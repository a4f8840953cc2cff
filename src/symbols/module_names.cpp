#include "symbols/module_names.h"

namespace heapspy {
namespace {

std::vector<std::shared_ptr<ElfImage>> images_of(const Module& module, DebugFiles& debug_files) {
  if (!module.image) return {};
  debug_files.tell("reading the names in " + module.path);
  std::vector images = {module.image};
  if (module.image->has_dwarf()) return images;
  if (auto separate = debug_files.find(module)) images.push_back(std::move(separate));
  if (auto embedded = open_mini_debug_info(*module.image)) images.push_back(std::move(embedded));
  return images;
}

}  // namespace

ModuleNames::ModuleNames(const Module& module, DebugFiles& debug_files)
    : images_(images_of(module, debug_files)),
      symbols_(images_),
      go_table_(module.image ? GoTable::open(*module.image) : std::nullopt) {
  for (const auto& image : images_) {
    auto info = std::make_unique<DebugInfo>(image, module.path, debug_files);
    if (!info->why_unread().empty())
      obstacle_ = {.kind = NoticeKind::unread_debug_info,
                   .subject = module.path,
                   .cause = info->why_unread(),
                   .build_id = image->build_id()};
    if (info->empty()) continue;
    debug_info_ = std::move(info);
    return;
  }
  if (obstacle_ || !module.image) return;
  Notice missing = missing_debug_file(module.path, module.image->build_id(), debug_files);
  if (!missing.cause.empty() && !missing.build_id.empty()) obstacle_ = std::move(missing);
}

Notice missing_debug_file(const std::string& path, const std::string& build_id,
                          const DebugFiles& debug_files) {
  return {.kind = NoticeKind::no_debug_file,
          .subject = path,
          .cause = debug_files.why_missing(build_id),
          .build_id = build_id};
}

std::vector<SourceFrame> ModuleNames::frames_at(std::uint64_t address) {
  std::vector<SourceFrame> frames;
  if (go_table_) frames = go_table_->frames_at(address);
  if (!frames.empty()) return frames;
  if (debug_info_) frames = debug_info_->frames_at(address);
  if (frames.empty()) frames.emplace_back();
  // The symbol has the public alias, and the scope that DWARF omits for a static C++ function.
  const Symbol* const symbol = symbols_.find(address);
  if (symbol != nullptr && symbol->is_function) frames.back().symbol = symbol->name;
  return frames;
}

}  // namespace heapspy
