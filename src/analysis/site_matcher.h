#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "report/report.h"

namespace heapspy {

// Finds the same site in reports of other runs, wherever the code was loaded and even if it was
// built again. Stacks from one build must agree exactly; between builds, the functions must.
class SiteMatcher {
 public:
  // A number for each site, which is new unless an earlier site was the same. They count from 0.
  std::vector<std::size_t> match(const Report& report);

 private:
  struct FrameKey {
    std::uint32_t place;  // With its build.
    std::uint32_t function;
    std::uint32_t build;
    std::uint64_t position;  // Its line, or else its offset.
  };
  struct Shape {
    std::vector<std::uint32_t> builds;
    std::vector<std::uint64_t> positions;
    double block_size = 0;
  };
  struct Unmatched {
    std::vector<std::uint32_t> places;
    Shape shape;
  };
  using Key = std::vector<std::uint32_t>;

  std::uint32_t intern(std::string text);
  std::vector<FrameKey> keys_of(const Report& report);
  void pair_off(std::vector<Unmatched>& sites, std::vector<std::size_t>& known,
                const std::set<std::size_t>& taken);

  std::unordered_map<std::string, std::uint32_t> words_ = {{"", 0}};
  std::map<Key, std::size_t> by_places_;
  std::map<Key, std::vector<std::size_t>> by_functions_;
  std::vector<Shape> shapes_;
};

}  // namespace heapspy
