#pragma once

#include <string>

#include "report/json_writer.h"

namespace heapspy {

inline std::string to_json(const Report& report) {
  std::string json;
  write_json(report, [&](std::string_view piece) { json += piece; });
  return json;
}

}  // namespace heapspy
