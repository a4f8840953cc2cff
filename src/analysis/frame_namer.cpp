#include "analysis/frame_namer.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "analysis/frame_roles.h"
#include "base/text.h"
#include "symbols/demangle.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

Report::Frame bare_frame(const KnownModule* module, std::uint64_t offset) {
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

void remember_frames(const Report& report, KnownFrames& known, FramesFor use) {
  constexpr std::size_t most_known = 20000;
  if (known.size() > most_known) known.clear();
  std::map<std::string, std::string> build_ids;
  for (const Report::Module& module : report.modules.value_or(std::vector<Report::Module>()))
    build_ids[module.path] = module.build_id;
  // Only naming them again finds out again why their debug information was not read.
  std::set<std::string> unread;
  for (const Notice& notice : report.notices) {
    if (is_about_debug_info(notice.kind) && !notice.cause.empty()) unread.insert(notice.subject);
  }
  std::vector<bool> is_done(report.frames.size());
  const auto remember = [&](const Report::Stack& stack) {
    std::vector<Report::Frame> at_one_address;
    for (const std::uint32_t index : stack) {
      // The frames of one address always come together.
      if (is_done[index]) continue;
      is_done[index] = true;
      const Report::Frame& frame = report.frames[index];
      at_one_address.emplace_back(frame).source.reset();
      if (frame.inlined && !frame.language) continue;
      const std::string module = frame.module.value_or("");
      if (!frame.language && !unread.contains(module) &&
          (use == FramesFor::same_process || !build_ids[module].empty()))
        known.try_emplace({module, build_ids[module], frame.offset}, std::move(at_one_address));
      at_one_address.clear();
    }
  };
  for (const Report::Site& site : report.sites) {
    remember(site.stack);
    for (const Report::FreedAt& place : site.freed_at.value_or(std::vector<Report::FreedAt>()))
      remember(place.stack);
  }
}

FrameNamer::FrameNamer(const Observations& observed, const NameSources& sources,
                       std::vector<Report::Frame>& frames)
    : observed_(observed), sources_(sources), frames_(frames) {
  // A hooked function goes by the name that programs call it by.
  for (const auto& [name, module, offset] : observed.functions) {
    named_[{module, offset}] = {static_cast<std::uint32_t>(frames_.size()), 1};
    set_function(frames_.emplace_back(bare_frame(observed.module(module), offset)), name);
  }
}

const PerfMap& FrameNamer::perf_map() {
  if (perf_map_) return *perf_map_;
  constexpr std::size_t largest = 1 << 30;
  const auto file = MappedFile::map(sources_.debug_files.open_in_target(
      fmt::format("/tmp/perf-{}.map", sources_.inner_pid.value_or(0))));
  const ByteView bytes = file ? file->bytes() : ByteView();
  return perf_map_.emplace(std::string_view(reinterpret_cast<const char*>(bytes.data()),
                                            std::min(bytes.size(), largest)));
}

Report::Frame FrameNamer::script_frame(std::uint64_t index) const {
  const ScriptFrames& scripts = observed_.script_frames;
  if (index >= scripts.frames().size()) return {};
  const auto [function, line, is_approximate] = scripts.frames()[index];
  Report::Frame frame{.file = scripts.functions().at(function).file,
                      .language = scripts.functions().at(function).language};
  if (frame.file->empty()) frame.file.reset();
  if (const auto name = scripts.names().find(function); name != scripts.names().end())
    frame.function = name->second;
  if (line > 0) frame.line = line;
  if (is_approximate) frame.approximate = true;
  return frame;
}

std::vector<Report::Frame> FrameNamer::frames_at(CodeLocation location) {
  if (location.module == ModuleId::script) return {script_frame(location.offset)};
  const KnownModule* const module = observed_.module(location.module);
  Report::Frame frame = bare_frame(module, location.offset);
  if (module == nullptr || module->segments.empty()) {
    set_function(frame,
                 perf_map().name_at(location.offset + (module != nullptr ? module->bias : 0)));
    return {frame};
  }
  if (sources_.known_frames != nullptr) {
    const auto known =
        sources_.known_frames->find({module->path, module->build_id, location.offset});
    if (known != sources_.known_frames->end()) return known->second;
  }
  if (!module->build_id.empty()) frame.build_id = module->build_id;
  return name_frame(frame, names_of(location.module));
}

ModuleNames& FrameNamer::names_of(ModuleId id) {
  if (const auto known = names_.find(id); known != names_.end()) return known->second;
  return names_
      .try_emplace(id, Module{.path = observed_.module(id)->path, .image = sources_.image_of(id)},
                   sources_.debug_files)
      .first->second;
}

ModuleId FrameNamer::module_with_data(Address address) const {
  for (std::uint32_t index = 0; index < observed_.modules.size(); ++index) {
    const KnownModule& module = observed_.modules[index];
    if (module.is_loaded && std::ranges::any_of(module.segments, [address](AddressRange segment) {
          return segment.contains(address);
        }))
      return ModuleId{index + 1};
  }
  return ModuleId::none;
}

std::optional<std::string> FrameNamer::name_variable(Address address) {
  const ModuleId id = module_with_data(address);
  const KnownModule* const module = observed_.module(id);
  if (module == nullptr) return std::nullopt;
  const std::uint64_t offset = address.value() - module->bias;
  const Symbol* const symbol = names_of(id).symbol_at(offset);
  if (symbol == nullptr) return fmt::format("{}+{:#x}", base_name(module->path), offset);
  return names_of(id).symbols().variable_name(*symbol);
}

std::optional<std::string> FrameNamer::name_type(const BlockType& type) {
  if (!type.vtable) return std::nullopt;
  const std::string name =
      class_name(type.mangled, type.mangled.empty() ? name_variable(type.vtable).value_or("") : "");
  return name.empty() ? std::nullopt : std::optional(spell_class(name));
}

Report::Stack FrameNamer::name(std::span<const CodeLocation> stack) {
  Report::Stack indices;
  for (const CodeLocation location : stack) {
    const auto [place, is_new] = named_.try_emplace({location.module, location.offset});
    Span& span = place->second;
    if (is_new) {
      span.first = static_cast<std::uint32_t>(frames_.size());
      for (Report::Frame& frame : frames_at(location)) {
        frame.role = role_of(frame);
        frames_.push_back(std::move(frame));
      }
      span.count = static_cast<std::uint32_t>(frames_.size()) - span.first;
      sources_.debug_files.tell(fmt::format("naming code: {} frames so far", frames_.size()));
    }
    for (std::uint32_t index = 0; index < span.count; ++index)
      indices.push_back(span.first + index);
  }
  return indices;
}

std::optional<Notice> FrameNamer::missing_names(const Report::Frame& frame) const {
  for (const auto& [id, names] : names_) {
    if (names.obstacle() && names.obstacle()->subject == frame.module) return names.obstacle();
  }
  if (frame.file || frame.language || (frame.function && !frame.module)) return std::nullopt;
  if (!frame.module) return Notice{NoticeKind::no_perf_map};
  if (!frame.build_id) return Notice{NoticeKind::no_line_numbers, *frame.module};
  return missing_debug_file(*frame.module, *frame.build_id, sources_.debug_files);
}

}  // namespace heapspy
