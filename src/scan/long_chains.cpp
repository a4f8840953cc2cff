#include "scan/long_chains.h"

#include <algorithm>
#include <memory>

#include "scan/memory_window.h"
#include "scan/sweep.h"

namespace heapspy {

bool LongChains::knows(const Link& link, std::uint64_t size) {
  // A pass takes about as long for this many bytes as one small read does.
  constexpr std::uint64_t bytes_for_each_read = 4096;
  constexpr std::uint64_t fewest_reads = 1024;
  if (!next_.empty() && link.offset == link_.offset && link.rules == link_.rules && fits(size))
    return true;
  if (reads_ < fewest_reads) return false;
  if (occupied_bytes_ == 0) occupied_bytes_ = image_.occupied.bytes_in(everywhere);
  if (reads_ < occupied_bytes_ / bytes_for_each_read) return false;
  reads_ = 0;
  link_ = link;
  read_links();
  return true;
}

void LongChains::read_links() {
  struct Reader {
    explicit Reader(const ProcessImage& image) : window(image) {}

    MemoryWindow window;
    std::vector<std::pair<Cell, Address>> links;
  };
  next_.assign(index_.size(), unknown);
  const auto read = [this](Reader& reader, AddressRange piece) {
    constexpr std::size_t ahead = 16;
    auto& [window, links] = reader;
    links.clear();
    window.expect(piece);
    index_.for_each_in(piece, [&](Cell cell, AddressRange contents) {
      const Address place = contents.start + link_.offset;
      if (is_block(index_.state(cell)) && fits(contents.size()) && piece.contains(place) &&
          (reader.window.holds(place, word_size) || image_.occupied.contains(place)))
        reader.links.emplace_back(cell, link_.rules.reveal_link(place, reader.window.word(place)) +
                                            link_.rules.header_bytes);
    });
    for (std::size_t each = 0; each < links.size(); ++each) {
      index_.prefetch(links[std::min(each + ahead, links.size() - 1)].second);
      const auto [cell, target] = links[each];
      const auto place = index_.find(target);
      if (place && place->is_start && fits(index_.contents(place->cell, target).size()))
        next_[cell] = place->cell;
    }
  };
  sweep(
      image_, progress_, "following a long list",
      [this] { return std::make_unique<Reader>(image_); }, read,
      [](const Reader& /*reader*/, AddressRange /*piece*/) {});
}

}  // namespace heapspy
