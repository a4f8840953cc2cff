#pragma once

#include <array>
#include <string_view>

#include "base/ids.h"
#include "report/render/ci_results.h"

namespace heapspy {

// A kind of result, for its readers. CI services keep their history by the id, so it never changes.
struct CiRule {
  std::string_view id;
  std::string_view name;
  std::string_view meaning;
  std::string_view remedy;
};

// In the order of CiResults::Rule.
inline constexpr auto ci_rules = std::to_array<CiRule>({
    {"lost", "Lost memory", "Nothing points to these blocks, so they can never be freed.",
     "Follow what this line allocates to the path that drops it without freeing it."},
    {"growing", "Growing memory", "These blocks are still held, but they keep piling up.",
     "Remove them from what holds them once they are not needed, or limit their number."},
    {"lost-without-stack", "Lost memory without a stack",
     "A scan found blocks that nothing points to, but their allocation was not recorded.",
     "Start the program with `heapspy run --exact` to see which lines allocate them."},
    {"double-free", "Double free", "A block was freed when it had been freed already.",
     "Compare the stacks of the two frees, and give the block one owner."},
    {"realloc-after-free", "Realloc after free", "A block was resized after it had been freed.",
     "Compare the stacks of the free and the realloc, and give the block one owner."},
    {"missing-put", "Missing put", "A reference was taken here, and never given back.",
     "Follow this reference to the path that drops it without a put."},
    {"unchecked", "Not checked", "heapspy could not check this, so it may have a leak.",
     "Remove the cause that the message gives, or leave the program out with --only."},
    {"program-failed", "Program failed", "The program that heapspy ran did not exit with status 0.",
     "See the program's own output. A program that stops early may not reach its leaks."},
});

constexpr const CiRule& describe(CiResults::Rule rule) {
  return ci_rules.at(raw(rule));
}

}  // namespace heapspy
