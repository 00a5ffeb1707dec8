#include "exporters/spill.hpp"

#include <random>

#include "base/error.hpp"
#include "support.hpp"

namespace trainprof::exporters {

TEST_CASE("a sorter gives what std::sort gives, in any memory, and leaves no file") {
  const test::ScratchFolder folder;
  std::mt19937 random(5);
  for (const std::size_t capacity : {1, 2, 7, 64, 1000}) {
    for (const std::size_t count : {0, 1, 7, 64, 65, 700}) {
      std::vector<std::uint32_t> numbers(count);
      Sorter<std::uint32_t, std::less<>> sorter({folder.path, capacity * sizeof(std::uint32_t)});
      for (std::uint32_t& number : numbers) sorter.add(number = random() % 100);
      std::vector<std::uint32_t> sorted;
      sorter.drain([&](std::uint32_t number) { sorted.push_back(number); });
      std::ranges::sort(numbers);
      CHECK(sorted == numbers);
      CHECK(std::filesystem::is_empty(folder.path));
    }
  }
}

TEST_CASE("a list is read by place, in memory or on disk") {
  const test::ScratchFolder folder;
  SpillList<std::size_t> list({folder.path, 3 * sizeof(std::size_t)});
  for (std::size_t index = 0; index < 20; ++index) {
    list.push_back(index * index);
    CHECK(list[index / 2] == (index / 2) * (index / 2));
  }
}

TEST_CASE("a list needs its folder only when it outgrows its memory") {
  const test::ScratchFolder folder;
  SpillList<char> list({folder.path / "absent", 1});
  list.push_back('a');
  CHECK_THROWS_AS(list.push_back('b'), base::Error);
}

}  // namespace trainprof::exporters
