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

std::vector<Report::Frame> name_frame(const Report::Frame& frame, ModuleNames& names) {
  std::vector<Report::Frame> frames;
  for (const SourceFrame& source : names.frames_at(frame.offset)) {
    Report::Frame& named = frames.emplace_back(frame);
    set_function(named, source.symbol);
    if (!source.file.empty()) named.file = source.file;
    if (source.line > 0) named.line = source.line;
    if (source.inlined) named.inlined = true;
    if (names.has_lines()) named.build_id.reset();
  }
  return frames;
}

FrameNamer::FrameNamer(Observations& seen, std::vector<Report::Frame>& frames)
    : seen_(seen), frames_(frames) {
  // A hooked function goes by the name that programs call it by.
  for (const Hook& hook : seen.hooks ? seen.hooks->all() : std::span<const Hook>()) {
    const Module* const module = seen.target.modules.module(hook.module);
    const std::uint64_t offset = module->file_address(hook.entry);
    named_[{module->id, offset}] = {static_cast<std::uint32_t>(frames_.size()), 1};
    set_function(frames_.emplace_back(bare_frame(module, offset)), hook.name);
  }
}

const PerfMap& FrameNamer::perf_map() {
  if (perf_map_) return *perf_map_;
  constexpr std::size_t largest = 1 << 30;
  const auto file = MappedFile::map(seen_.debug_files.open_in_target(
      fmt::format("/tmp/perf-{}.map", seen_.inner_pid.value_or(0))));
  const ByteView bytes = file ? file->bytes() : ByteView();
  return perf_map_.emplace(std::string_view(reinterpret_cast<const char*>(bytes.data()),
                                            std::min(bytes.size(), largest)));
}

std::vector<Report::Frame> FrameNamer::frames_at(CodeLocation location) {
  const Module* const module = seen_.target.modules.module(location.module);
  Report::Frame frame = bare_frame(module, location.offset);
  if (module == nullptr || !module->image) {
    set_function(frame,
                 perf_map().name_at(location.offset + (module != nullptr ? module->bias : 0)));
    return {frame};
  }
  if (std::string id = module->image->build_id(); !id.empty()) frame.build_id = std::move(id);
  return name_frame(frame,
                    names_.try_emplace(module->id, *module, seen_.debug_files).first->second);
}

std::vector<std::uint32_t> FrameNamer::name(std::span<const CodeLocation> stack) {
  std::vector<std::uint32_t> indices;
  for (const CodeLocation location : stack) {
    const auto [place, is_new] = named_.try_emplace({location.module, location.offset});
    Span& span = place->second;
    if (is_new) {
      span.first = static_cast<std::uint32_t>(frames_.size());
      std::ranges::move(frames_at(location), std::back_inserter(frames_));
      span.count = static_cast<std::uint32_t>(frames_.size()) - span.first;
      seen_.debug_files.tell(fmt::format("naming code: {} frames so far", frames_.size()));
    }
    for (std::uint32_t index = 0; index < span.count; ++index)
      indices.push_back(span.first + index);
  }
  return indices;
}

std::optional<std::string> FrameNamer::missing_names(const Report::Frame& frame) const {
  if (frame.file) return std::nullopt;
  if (!frame.module) {
    if (frame.function) return std::nullopt;
    return "Generated code has no names. Have the runtime write a perf map (node "
           "--perf-basic-prof).";
  }
  if (!frame.build_id)
    return fmt::format("{} has no line numbers for this code. Build it with -g.", *frame.module);
  const auto rejected = seen_.debug_files.rejected_for(*frame.build_id);
  return fmt::format(
      "{} has no line numbers. They are in the debug file with build id {}{}. Install its debug "
      "package, or use --debug-dir or --debuginfod, which also work on a saved report.",
      *frame.module, *frame.build_id,
      rejected ? fmt::format("; {} is from another build", *rejected) : "");
}

}  // namespace heapspy
