#include "watch/frame_namer.h"

#include <fmt/core.h>

#include "symbols/demangle.h"

namespace heapspy {
namespace {

Report::Frame bare_frame(const Module* module, std::uint64_t offset) {
  Report::Frame frame;
  if (module != nullptr) frame.module = module->path;
  frame.offset = offset;
  return frame;
}

void set_function(Report::Frame& frame, const std::string& symbol) {
  if (symbol.empty()) return;
  frame.function = demangle(symbol);
  if (frame.function != symbol) frame.symbol = symbol;
}

}  // namespace

FrameNamer::FrameNamer(const LoadedModules& modules, DebugFiles& debug_files,
                       std::span<const Hook> hooks, std::vector<Report::Frame>& frames)
    : modules_(modules), frames_(frames), debug_files_(debug_files) {
  // A hooked function goes by the name that programs call it by.
  for (const Hook& hook : hooks) {
    const Module* const module = modules.module(hook.module);
    const std::uint64_t offset = module->file_address(hook.entry);
    named_[{module->id, offset}] = {static_cast<std::uint32_t>(frames_.size()), 1};
    set_function(frames_.emplace_back(bare_frame(module, offset)), hook.name);
  }
}

ModuleNames& FrameNamer::names_of(const Module& module) {
  return names_.try_emplace(module.id, module, debug_files_).first->second;
}

FrameNamer::Span FrameNamer::add_frames(CodeLocation location) {
  const Module* const module = modules_.module(location.module);
  const auto first = static_cast<std::uint32_t>(frames_.size());
  for (const SourceFrame& source : module != nullptr ? names_of(*module).frames_at(location.offset)
                                                     : std::vector<SourceFrame>(1)) {
    Report::Frame& frame = frames_.emplace_back(bare_frame(module, location.offset));
    set_function(frame, source.symbol);
    if (!source.file.empty()) frame.file = source.file;
    if (source.line > 0) frame.line = source.line;
    if (source.inlined) frame.inlined = true;
  }
  return {first, static_cast<std::uint32_t>(frames_.size() - first)};
}

std::vector<std::uint32_t> FrameNamer::name(std::span<const CodeLocation> stack) {
  std::vector<std::uint32_t> indices;
  for (const CodeLocation location : stack) {
    const auto [place, is_new] = named_.try_emplace({location.module, location.offset});
    if (is_new) place->second = add_frames(location);
    for (std::uint32_t index = 0; index < place->second.count; ++index) {
      indices.push_back(place->second.first + index);
    }
  }
  return indices;
}

std::optional<std::string> FrameNamer::missing_names(CodeLocation location) {
  const Module* const module = modules_.module(location.module);
  if (module == nullptr || names_of(*module).has_lines()) return std::nullopt;
  if (!module->image)
    return fmt::format("{} could not be read, so its code has no names.", module->path);
  const std::string id = module->image->build_id();
  return fmt::format("{} has no line numbers. Install its debug symbols{}, or build it with -g.",
                     module->path, id.empty() ? "" : " (build id " + id + ")");
}

}  // namespace heapspy
