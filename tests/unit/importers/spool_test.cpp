#include "importers/spool.hpp"

#include <doctest/doctest.h>

#include <random>

namespace trainprof::importers {

TEST_CASE("rows come back the same from memory and from the temporary file") {
  const auto spool = std::make_shared<Spool>(40'000);
  std::array columns{Column<std::uint64_t>(spool), Column<std::uint64_t>(spool)};
  std::array<std::vector<std::uint64_t>, 2> written;
  std::mt19937_64 random(1);
  for (int row = 0; row < 30'000; ++row) {
    const std::size_t which = random() % 2;
    columns[which].add(written[which].emplace_back(random()));
  }
  for (std::size_t which = 0; which < 2; ++which) {
    columns[which].close();
    std::vector<std::uint64_t> read;
    columns[which].for_each_block(
        [&](const auto& rows) { read.insert(read.end(), rows.begin(), rows.end()); });
    CHECK(read == written[which]);
  }
}

}  // namespace trainprof::importers
