// Adds up one process's samples, and then adds those to the job's profile.
#pragma once

#include <unordered_map>

#include "analysis/profile/sample_reader.hpp"

namespace trainprof::analysis {

struct SampleKeyHash {
  std::size_t operator()(const SampleKey& key) const {
    return std::size_t{key.stack} * 509 + std::size_t{key.phase} * 32 +
           static_cast<std::size_t>(key.role) * 8 + static_cast<std::size_t>(key.state);
  }
};

// With its own stacks, so that processes can be read side by side.
struct ProcessProfile {
  model::StackTable stacks;
  RankProfile profile;
};

class ProfileBuilder {
 public:
  explicit ProfileBuilder(const model::Process& process);

  model::EventSink& sink() { return reader_; }
  // The more ranks there are, the more of the rarest stacks count only as their line.
  ProcessProfile finish(int rank, std::size_t rank_count);

 private:
  struct Sum {
    std::uint32_t count = 0;
    double thread_seconds = 0;
    double seconds = 0;
  };

  std::uint64_t steps_;
  double squares_ = 0;
  model::StackTable stacks_;
  std::unordered_map<SampleKey, Sum, SampleKeyHash> sums_;
  SampleReader reader_;
};

void add_to_profile(Profile& job, const ProcessProfile& process);

}  // namespace trainprof::analysis
