#pragma once

#include "report/holder_table.h"
#include "report/render/text_page.h"

namespace heapspy {

// With as many holders as the page wants, under the heading if there is one.
void write_holder_table(const TextPage& page, const HolderTable& table,
                        std::string_view heading = "");

}  // namespace heapspy
