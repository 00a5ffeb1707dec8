// Runs the target that FUZZ_TARGET names, after writing its seeds into the folder FUZZ_CORPUS.
#include <algorithm>
#include <cstdlib>

#include "targets.hpp"

namespace {

using namespace trainprof::fuzz;

const Target* chosen;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("FUZZ_TARGET");
  const auto found = std::ranges::find(targets, name != nullptr ? name : "", &Target::name);
  require(found != targets.end(), "FUZZ_TARGET names a target");
  chosen = *found;
  if (const char* corpus = std::getenv("FUZZ_CORPUS")) {
    for (int number = 0; const std::string& seed : chosen->seeds()) {
      const auto file = std::filesystem::path(corpus) / ("seed-" + std::to_string(++number));
      std::filesystem::remove(file);
      write(file, seed);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  chosen->run({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
