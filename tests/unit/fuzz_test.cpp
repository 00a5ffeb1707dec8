#include <doctest/doctest.h>

#include "targets.hpp"

namespace trainprof::fuzz {

TEST_CASE("the fuzzers' seeds pass, and so does each input that has ever failed") {
  for (const Target* target : targets) {
    CAPTURE(target->name);
    const Seeds seeds = target->seeds();
    CHECK(seeds.size() > 1);
    for (const std::string& seed : seeds) CHECK_NOTHROW(target->run(seed));
    for (const auto& file : files_in(source_folder / "tests/fuzz/findings" / target->name)) {
      CAPTURE(file);
      CHECK_NOTHROW(target->run(contents(file)));
    }
  }
}

}  // namespace trainprof::fuzz
