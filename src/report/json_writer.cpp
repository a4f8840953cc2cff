#include "report/json_writer.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <string_view>
#include <utility>
#include <vector>

#include "report/advice.h"
#include "report/json_fields.h"
#include "report/words.h"

namespace heapspy {
namespace {

using Json = nlohmann::json;

template <typename Value>
bool is_unset(const Value& value) {
  if constexpr (std::is_arithmetic_v<Value>) return value == Value{};
  if constexpr (requires { value.empty(); }) return value.empty();
  return false;
}

// Writes as it goes, since a report can hold more than a whole document in memory could.
class JsonWriter {
 public:
  JsonWriter(const Report& report, Writer write)
      : report_(report), write_(std::move(write)), frames_(report.frames.size()) {}

  void document() {
    write_(fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {}", json_format_name,
                       json_format_version));
    for_each_field(report_, [this](const auto& each) {
      field(",\n  ", each.name, report_.*each.member, ": ");
    });
    const std::vector<Notice> notices = all_notices(report_);
    std::vector<std::string> warnings;
    for (const Notice& notice : notices) {
      if (is_warning(notice.kind)) warnings.push_back(notice.message);
    }
    field(",\n  ", "warnings", warnings, ": ");
    if (!report_.is_migrated) field(",\n  ", "notices", notices, ": ");
    write_("\n}\n");
  }

 private:
  // False if there was nothing to write.
  template <typename Value>
  bool field(std::string_view before, const char* name, const Value& content,
             std::string_view colon) {
    if constexpr (is_optional<Value>) {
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
    if constexpr (std::same_as<Value, NoticeKind>) {
      write_(fmt::format("\"{}\"", name_of(content)));
    } else if constexpr (std::is_enum_v<Value>) {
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
      for_each_field(content, [&](const auto& each) {
        const auto& part = content.*each.member;
        if (each.presence == Presence::inferable && report_.is_migrated) return;
        if (each.presence == Presence::if_set && is_unset(part)) return;
        if (field(before, each.name, part, ":")) before = ",";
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

}  // namespace heapspy
