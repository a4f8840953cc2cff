#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "pages.h"

namespace heapspy {

// The head of a request gives a whole response, or else the route whose page it has to wait for.
std::variant<std::string, const Route*> respond(std::string_view head, Seconds age, Pages& pages);

}  // namespace heapspy
