#include "report/json_reader.h"

#include <fmt/format.h>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "report/json_fields.h"
#include "report/words.h"

namespace heapspy {
namespace {

using Json = nlohmann::json;

constexpr int deepest_nesting = 32;
constexpr std::size_t deepest_stack = 10000;

// What is wrong, and where. The path grows as the error passes outwards.
struct Flaw {
  std::string what;
  std::string path;
};

[[noreturn]] void expected(std::string_view what) {
  throw Flaw{fmt::format("should be {}", what), ""};
}

template <typename Step, typename Action>
void within(const Step& step, const Action& action) {
  try {
    action();
  } catch (Flaw& flaw) {
    flaw.path.insert(
        0, std::is_integral_v<Step> ? fmt::format("[{}]", step) : fmt::format(".{}", step));
    throw;
  }
}

template <std::integral Integer>
Integer decode_integer(const Json& json) {
  // Tools that rewrite JSON turn large integers into forms like 1e+21.
  const double number = json.is_number() ? json.get<double>() : -1;
  const auto value = json.is_number_unsigned() ? json.get<std::uint64_t>()
                     : number >= 0 && number < 0x1p64 && number == std::floor(number)
                         ? static_cast<std::uint64_t>(number)
                         : std::optional<std::uint64_t>();
  if (!value || !std::in_range<Integer>(*value)) expected("a whole number, not negative");
  return static_cast<Integer>(*value);
}

template <typename Enum>
Enum decode_word(const Json& json) {
  std::string choices;
  std::uint8_t value = 0;
  for (const std::string_view word : words_for(Enum{})) {
    if (json.is_string() && json.get_ref<const std::string&>() == word) return Enum{value};
    choices += fmt::format("{}\"{}\"", value++ == 0 ? "one of " : ", ", word);
  }
  expected(choices);
}

// Takes each site as soon as it is parsed, so that the whole document is never in memory.
class Reader {
 public:
  Report read(std::istream& input) {
    const Json rest =
        Json::parse(input, [this](int depth, Json::parse_event_t event, Json& parsed) {
          return keep(depth, event, parsed);
        });
    const auto format = rest.is_object() ? rest.find("format") : rest.end();
    if (format == rest.end() || *format != json_format_name) {
      throw Flaw{
          fmt::format("it is not a heapspy report: its \"format\" is not \"{}\"", json_format_name),
          ""};
    }
    std::uint64_t version = 0;
    decode_field(rest, "version", version);
    if (version != json_format_version) {
      throw Flaw{fmt::format("it has format version {}, and this heapspy reads version {}{}",
                             version, json_format_version,
                             version > json_format_version ? "; upgrade heapspy" : ""),
                 ""};
    }
    if (site_flaw_) throw Flaw(*site_flaw_);
    // `rest` has only those sites that are no objects, for which decoding complains.
    std::vector<Report::Site> sites = std::exchange(report_.sites, {});
    decode(rest, report_);
    report_.sites = std::move(sites);
    check_findings();
    std::vector<std::string> warnings;
    std::optional<std::vector<Notice>> notices;
    decode_field(rest, "warnings", warnings);
    decode_field(rest, "notices", notices);
    if (notices) {
      std::erase_if(*notices, [](const Notice& notice) { return !is_warning(notice.kind); });
      report_.notices = std::move(*notices);
    } else {
      migrate(report_, warnings);
    }
    return std::move(report_);
  }

 private:
  bool keep(int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest_nesting) {
      throw Flaw{fmt::format("it is nested more than {} deep", deepest_nesting), ""};
    }
    if (depth == 1 && event == Json::parse_event_t::key) in_sites_ = parsed == "sites";
    if (!in_sites_ || depth != 2 || event != Json::parse_event_t::object_end) return true;
    // Whether this is a report at all, and of which version, is the better thing to complain of.
    try {
      if (!site_flaw_)
        within("sites", [&] {
          within(std::ssize(report_.sites), [&] { decode(parsed, report_.sites.emplace_back()); });
        });
    } catch (const Flaw& flaw) {
      site_flaw_ = flaw;
    }
    return false;
  }

  template <typename Value>
  void decode_field(const Json& object, const char* name, Value& field) {
    within(name, [&] {
      const auto found = object.find(name);
      if constexpr (is_optional<Value>) {
        if (found != object.end() && !found->is_null()) decode(*found, field.emplace());
      } else {
        if (found == object.end()) throw Flaw{"is missing", ""};
        decode(*found, field);
      }
    });
  }

  template <typename Value>
  void decode(const Json& json, Value& value) {
    if constexpr (std::same_as<Value, NoticeKind>) {
      if (!json.is_string()) expected("a string");
      value = notice_kind_named(json.get<std::string>());
    } else if constexpr (std::is_enum_v<Value>) {
      value = decode_word<Value>(json);
    } else if constexpr (std::same_as<Value, bool>) {
      if (!json.is_boolean()) expected("true or false");
      value = json.get<bool>();
    } else if constexpr (std::same_as<Value, std::int64_t>) {
      if (!json.is_number_integer()) expected("a whole number");
      value = json.get<std::int64_t>();
    } else if constexpr (std::same_as<Value, Report::Stack>) {
      decode_stack(json, value);
    } else if constexpr (std::integral<Value>) {
      value = decode_integer<Value>(json);
    } else if constexpr (std::same_as<Value, double>) {
      if (!json.is_number()) expected("a number");
      value = json.get<double>();
    } else if constexpr (std::same_as<Value, std::string>) {
      if (!json.is_string()) expected("a string");
      value = json.get<std::string>();
    } else if constexpr (List<Value>) {
      decode_list(json, value);
    } else {
      if (!json.is_object()) expected("an object");
      for_each_field(value, [&](const auto& field) {
        if (field.presence == Presence::always || json.contains(field.name))
          decode_field(json, field.name, value.*field.member);
      });
    }
  }

  void decode_list(const Json& json, auto& value) {
    if (!json.is_array()) expected("a list");
    if constexpr (requires { value.resize(0); }) value.resize(json.size());
    if (json.size() != value.size()) expected(fmt::format("a list of {}", value.size()));
    for (std::size_t index = 0; index < value.size(); ++index) {
      within(index, [&] { decode(json[index], value[index]); });
    }
  }

  void decode_stack(const Json& json, Report::Stack& stack) {
    if (!json.is_array()) expected("a list");
    if (json.size() > deepest_stack)
      throw Flaw{fmt::format("has more than the limit of {} frames", deepest_stack), ""};
    for (const Json& frame : json) {
      const auto [place, is_new] = frame_index_.try_emplace(frame.dump(), report_.frames.size());
      if (is_new) within(stack.size(), [&] { decode(frame, report_.frames.emplace_back()); });
      stack.push_back(place->second);
    }
  }

  void check_findings() const {
    for (std::size_t index = 0; index < report_.findings.size(); ++index) {
      const auto& sites = report_.findings[index].sites;
      if (sites.empty() || std::ranges::max(sites) >= report_.sites.size()) {
        throw Flaw{"should list sites that exist", fmt::format(".findings[{}].sites", index)};
      }
    }
  }

  Report report_;
  std::unordered_map<std::string, std::uint32_t> frame_index_;
  std::optional<Flaw> site_flaw_;
  bool in_sites_ = false;
};

}  // namespace

Report read_json(std::istream& input, const std::string& name) {
  const int first = input.peek();
  if (first == std::istream::traits_type::eof()) fail_to_read(name, "it is empty");

  try {
    return Reader().read(input);
  } catch (const Flaw& flaw) {
    fail_to_read(name, flaw.path.empty() ? flaw.what : flaw.path.substr(1) + " " + flaw.what);
  } catch (const Json::exception& error) {
    // The message starts with the library's own tag, and may end with all that it last read.
    constexpr std::size_t longest = 200;
    const std::string_view message = error.what();
    fail_to_read(name, fmt::format("it is not valid JSON: {}",
                                   message.substr(message.find("] ") + 2, longest)));
  }
}

Report read_json(InputFile& file) {
  file.limit_size(largest_report);
  return read_json(file.stream(), file.name());
}

}  // namespace heapspy
