#include "report/packed.h"

#include <protozero/varint.hpp>

#include <bit>
#include <stdexcept>
#include <utility>

#include "report/advice.h"
#include "report/json_fields.h"

namespace heapspy {
namespace {

// `text` as a saved report has it, so that a report reads the same before it is saved and after.
std::string as_saved(const std::string& text) {
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

class Packer {
 public:
  template <typename Value>
  void put(const Value& value) {
    if constexpr (std::is_floating_point_v<Value>) {
      put(std::bit_cast<std::uint64_t>(value));
    } else if constexpr (std::is_scalar_v<Value>) {
      protozero::add_varint_to_buffer(&bytes_, static_cast<std::uint64_t>(value));
    } else if constexpr (is_optional<Value>) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (std::same_as<Value, std::string>) {
      const std::string text = as_saved(value);
      put(text.size());
      bytes_ += text;
    } else if constexpr (List<Value>) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else {
      for_each_field(value, [&](const auto& field) { put(value.*field.member); });
    }
  }

  std::string bytes() && { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes)
      : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  template <typename Value>
  void get(Value& value) {
    if constexpr (std::is_floating_point_v<Value>) {
      value = std::bit_cast<Value>(number());
    } else if constexpr (std::is_scalar_v<Value>) {
      value = static_cast<Value>(number());
    } else if constexpr (is_optional<Value>) {
      if (number() != 0) get(value.emplace());
    } else if constexpr (std::same_as<Value, std::string>) {
      const std::size_t size = count();
      value.assign(std::exchange(next_, next_ + size), size);
    } else if constexpr (List<Value>) {
      const std::size_t size = count();
      if constexpr (requires { value.resize(size); }) value.resize(size);
      for (auto& item : value) get(item);
    } else {
      for_each_field(value, [&](const auto& field) { get(value.*field.member); });
    }
  }

 private:
  std::uint64_t number() { return protozero::decode_varint(&next_, end_); }
  // Each item takes a byte at least.
  std::size_t count() {
    const std::uint64_t size = number();
    if (std::cmp_greater(size, end_ - next_)) throw std::logic_error("a report was cut short");
    return size;
  }

  const char* next_;
  const char* end_;
};

}  // namespace

std::string pack(const Report& report) {
  std::vector<Notice> warnings = all_notices(report);
  std::erase_if(warnings, [](const Notice& notice) { return !is_warning(notice.kind); });
  Packer packer;
  packer.put(warnings);
  packer.put(report.frames);
  packer.put(report);
  return std::move(packer).bytes();
}

Report unpack(std::string_view packed) {
  Report report;
  Unpacker unpacker(packed);
  unpacker.get(report.notices);
  unpacker.get(report.frames);
  unpacker.get(report);
  return report;
}

}  // namespace heapspy
