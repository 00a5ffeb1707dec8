// Downsamples a series of any length into bounded memory. It keeps one item for each run of 1, 2,
// 4... added items. `Pick` chooses between an earlier and a later one.
#pragma once

#include <cstdint>
#include <vector>

namespace trainprof::analysis {

struct PickLatest {
  auto operator()(const auto& /*earlier*/, const auto& later) const { return later; }
};

template <typename Item, std::size_t Limit, typename Pick>
struct Thinned {
  static_assert(Limit % 2 == 0);

  void add(const Item& item) {
    if (count++ % run != 0) {
      items.back() = Pick()(items.back(), item);
      return;
    }
    if (items.size() == Limit) {
      for (std::size_t i = 0; i < Limit / 2; ++i) items[i] = Pick()(items[2 * i], items[2 * i + 1]);
      items.resize(Limit / 2);
      run *= 2;
    }
    items.push_back(item);
  }

  std::vector<Item> items;
  std::uint64_t count = 0;
  std::uint64_t run = 1;
};

}  // namespace trainprof::analysis
