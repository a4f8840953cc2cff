#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <cstdint>
#include "base/ids.h"

namespace heapspy {

// The frames of a runtime such as Lua, interned. In a stack, one is a CodeLocation whose module is
// ModuleId::script and whose offset is its index here.
class ScriptFrames {
 public:
  struct Function {
    std::string language;
    std::string file;
    int first_line = 0;
    int last_line = 0;
    auto operator<=>(const Function&) const = default;
  };
  struct Frame {
    std::uint32_t function = 0;
    int line = 0;  // 0 if it is not known.
    bool is_approximate = false;
    auto operator<=>(const Frame&) const = default;
  };

  // Both are empty once there are too many.
  std::optional<std::uint32_t> intern(const Function& function) {
    return intern(function, functions_, function_ids_);
  }
  std::optional<std::uint32_t> intern(const Frame& frame) {
    return intern(frame, frames_, frame_ids_);
  }
  // A name may be found long after the function's first frame. The first one stays.
  void name(std::uint32_t function, std::string name) { names_.emplace(function, std::move(name)); }

  const std::vector<Function>& functions() const { return functions_; }
  const std::vector<Frame>& frames() const { return frames_; }
  const std::map<std::uint32_t, std::string>& names() const { return names_; }

 private:
  template <typename Item>
  static std::optional<std::uint32_t> intern(const Item& item, std::vector<Item>& items,
                                             std::map<Item, std::uint32_t>& ids) {
    constexpr std::size_t most = 100'000;
    if (const auto known = ids.find(item); known != ids.end()) return known->second;
    if (items.size() == most) return std::nullopt;
    items.push_back(item);
    return ids[item] = static_cast<std::uint32_t>(items.size() - 1);
  }

  std::vector<Function> functions_;
  std::vector<Frame> frames_;
  std::map<Function, std::uint32_t> function_ids_;
  std::map<Frame, std::uint32_t> frame_ids_;
  std::map<std::uint32_t, std::string> names_;
};

}  // namespace heapspy
