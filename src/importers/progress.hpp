// A line on a terminal's standard error while long work goes on, which is gone afterwards.
#pragma once

#include <thread>

#include "importers/byte_source.hpp"

namespace trainprof::importers {

class Progress {
 public:
  explicit Progress(std::uint64_t total_bytes);

  ByteCount done = 0;

 private:
  void show(const std::stop_token& stop, std::uint64_t total_bytes) const;

  std::jthread thread_;
};

}  // namespace trainprof::importers
