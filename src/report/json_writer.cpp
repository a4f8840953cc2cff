#include "report/json_writer.h"

#include <fmt/core.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

#include "report/json_fields.h"
#include "report/words.h"

namespace heapspy {
namespace {

using Json = nlohmann::ordered_json;

template <typename Value>
Json encode(const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return word_for(value);
  } else if constexpr (std::is_arithmetic_v<Value> || std::same_as<Value, std::string>) {
    return value;
  } else if constexpr (List<Value>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(encode(item));
    return list;
  } else {
    Json object = Json::object();
    for_each_field(value, [&]<typename Field>(const char* name, const Field& field) {
      if constexpr (!is_optional<Field>) {
        object[name] = encode(field);
      } else if (field) {
        object[name] = encode(*field);
      }
    });
    return object;
  }
}

template <typename Value>
std::string to_text(const Value& value) {
  return encode(value).dump(-1, ' ', true, Json::error_handler_t::replace);
}

// A report can hold more sites than a whole document in memory could.
template <typename Items, typename ToText>
void write_list(const Writer& write, std::string_view indent, const Items& items,
                const ToText& write_item) {
  const char* separator = "[\n";
  for (const auto& item : items) {
    write(std::exchange(separator, ",\n"));
    write(indent);
    write("  ");
    write_item(item);
  }
  write(items.empty() ? "[]" : fmt::format("\n{}]", indent));
}

}  // namespace

void write_json(const Report& report, const Writer& write) {
  const auto write_value = [&](const auto& value) { write(to_text(value)); };
  std::vector<std::string> frames;
  frames.reserve(report.frames.size());
  for (const Report::Frame& frame : report.frames) frames.push_back(to_text(frame));

  write(fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"watch\": {}",
                    json_format_name, json_format_version, to_text(report.watch)));
  write(",\n  \"processes\": ");
  write_list(write, "  ", report.processes, write_value);
  write(",\n  \"findings\": ");
  write_list(write, "  ", report.findings, write_value);
  write(",\n  \"sites\": ");
  write_list(write, "  ", report.sites, [&](const Report::Site& site) {
    std::string fields = to_text(site);
    fields.pop_back();
    write(fields + ",\"stack\":");
    write_list(write, "    ", site.stack, [&](std::uint32_t frame) { write(frames[frame]); });
    write("}");
  });
  const auto write_field = [&]<typename Value>(const char* name, const Value& value) {
    write(fmt::format(",\n  \"{}\": ", name));
    if constexpr (List<Value>) {
      write_list(write, "  ", value, write_value);
    } else {
      write_value(value);
    }
  };
  for_each_later_field(report, [&]<typename Field>(const char* name, const Field& field) {
    if constexpr (!is_optional<Field>) {
      write_field(name, field);
    } else if (field) {
      write_field(name, *field);
    }
  });
  write("\n}\n");
}

std::string to_json(const Report& report) {
  std::string json;
  write_json(report, [&](std::string_view piece) { json += piece; });
  return json;
}

}  // namespace heapspy
