#include "report/inspection_phrases.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace heapspy {
namespace {

std::string keeper_text(const InspectedBlock& block) {
  switch (block.state) {
    case BlockState::held:
      break;
    case BlockState::lost:
      return block.other_pointers.empty() ? "It is lost: nothing points to it."
                                          : "It is lost: no variable leads to it.";
    case BlockState::indirectly_lost:
      return "It is lost: only other lost blocks point to it.";
    case BlockState::uncollected:
      return "It is garbage: only a cycle keeps it, until Python's collector next runs.";
    case BlockState::unchecked:
      return "Nothing was seen to keep it, but the scan could not confirm that it is lost.";
  }
  if (!block.holder) return "It is in use, but no path to it has a name.";
  const bool is_guessed =
      std::ranges::count(block.steps, PointerBasis::guessed, &BlockStep::basis) > 0;
  return fmt::format("It is held by {}{}", *block.holder, is_guessed ? " (guessed)" : "");
}

}  // namespace

std::string inspected_type_text(const InspectedType& type) {
  return fmt::format("{}{}: {} in {}{}", type.name, type.inferred ? " (inferred)" : "",
                     format_bytes(type.bytes), format_count(type.blocks, "block"),
                     type.lost_bytes > 0
                         ? fmt::format(", of which {} in {} is lost", format_bytes(type.lost_bytes),
                                       format_count(type.lost_blocks, "block"))
                         : "");
}

std::vector<std::string> block_sentences(const InspectedBlock& block) {
  std::string what = fmt::format("{}: {}{}, {}", block.address, block.type,
                                 block.inferred ? " (inferred)" : "", format_bytes(block.size));
  if (block.retained_bytes > block.size)
    what += fmt::format(", and {} with what it holds", format_bytes(block.retained_bytes));
  std::vector sentences = {what};
  if (block.offset > 0 && !block.element)
    sentences.push_back(
        fmt::format("The address is {} into it.", format_count(block.offset, "byte")));
  if (const auto& element = block.element) {
    sentences.push_back(fmt::format("The address is in an element: {}, {}{}", element->type,
                                    format_bytes(element->retained_bytes),
                                    element->key ? ", with the key " + *element->key : ""));
  }
  if (block.contents) sentences.push_back(fmt::format("It reads \"{}\"", *block.contents));
  sentences.push_back(keeper_text(block));
  return sentences;
}

std::string path_below(const std::string& above, const std::string& path) {
  return path.starts_with(above) && path != above ? std::string(trim(path.substr(above.size())))
                                                  : path;
}

}  // namespace heapspy
