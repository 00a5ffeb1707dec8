#include "exporters/spill_list.hpp"

#include "support.hpp"

namespace trainprof::exporters {

TEST_CASE("a list is read by place, in memory or on disk") {
  SpillList<std::size_t> list(3 * sizeof(std::size_t));
  for (std::size_t index = 0; index < 20; ++index) {
    list.push_back(index * index);
    CHECK(list.size() == index + 1);
    CHECK(list[index / 2] == (index / 2) * (index / 2));
  }
}

}  // namespace trainprof::exporters
