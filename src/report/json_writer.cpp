#include "report/json_writer.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <string_view>
#include <utility>
#include <vector>

#include "report/json_fields.h"
#include "report/words.h"

namespace heapspy {
namespace {

using Json = nlohmann::json;

// Writes as it goes, since a report can hold more than a whole document in memory could.
class JsonWriter {
 public:
  JsonWriter(const Report& report, Writer write)
      : report_(report), write_(std::move(write)), frames_(report.frames.size()) {}

  void document() {
    write_(fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {}", json_format_name,
                       json_format_version));
    const auto section = [this](const char* name, const auto& content) {
      field(",\n  ", name, content, ": ");
    };
    section("watch", report_.watch);
    section("processes", report_.processes);
    section("findings", report_.findings);
    section("sites", report_.sites);
    for_each_later_field(report_, section);
    write_("\n}\n");
  }

 private:
  // False if there was nothing to write.
  template <typename Field>
  bool field(std::string_view before, const char* name, const Field& content,
             std::string_view colon) {
    if constexpr (is_optional<Field>) {
      return content && field(before, name, *content, colon);
    } else {
      write_(fmt::format("{}\"{}\"{}", before, name, colon));
      value(content);
      return true;
    }
  }

  // The items of the report's own lists, and frames, have a line each.
  template <typename Items, typename WriteItem>
  void list(const Items& items, bool has_lines, const WriteItem& write_item) {
    const std::string margin = has_lines ? "\n" + std::string(2 * ++depth_, ' ') : "";
    write_("[");
    const char* separator = "";
    for (const auto& item : items) {
      write_(std::exchange(separator, ","));
      write_(margin);
      write_item(item);
    }
    if (has_lines) --depth_;
    write_(has_lines && !items.empty() ? margin.substr(0, margin.size() - 2) + "]" : "]");
  }

  void frame(std::uint32_t index) {
    std::string& text = frames_[index];
    if (text.empty()) {
      Writer outer = std::exchange(write_, [&](std::string_view piece) { text += piece; });
      value(report_.frames[index]);
      write_ = std::move(outer);
    }
    write_(text);
  }

  template <typename Value>
  void value(const Value& content) {
    if constexpr (std::is_enum_v<Value>) {
      write_(fmt::format("\"{}\"", word_for(content)));
    } else if constexpr (std::is_arithmetic_v<Value> || std::same_as<Value, std::string>) {
      write_(Json(content).dump(-1, ' ', true, Json::error_handler_t::replace));
    } else if constexpr (std::same_as<Value, Report::Stack>) {
      list(content, true, [this](std::uint32_t index) { frame(index); });
    } else if constexpr (List<Value>) {
      list(content, objects_open_ == 0, [this](const auto& item) { value(item); });
    } else {
      ++objects_open_;
      const char* before = "{";
      for_each_field(content, [&](const char* name, const auto& part) {
        if (field(before, name, part, ":")) before = ",";
      });
      write_("}");
      --objects_open_;
    }
  }

  const Report& report_;
  Writer write_;
  std::vector<std::string> frames_;
  std::size_t depth_ = 1;
  int objects_open_ = 0;
};

}  // namespace

void write_json(const Report& report, const Writer& write) {
  JsonWriter(report, write).document();
}

std::string to_json(const Report& report) {
  std::string json;
  write_json(report, [&](std::string_view piece) { json += piece; });
  return json;
}

}  // namespace heapspy
