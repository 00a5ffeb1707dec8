#include "model/samples.hpp"

namespace trainprof::model {

void SampleBatch::append(const SampleBatch& later) {
  StackCopier copier(later.stacks, stacks);
  for (const StackSample& sample : later.samples)
    samples.emplace_back(sample).stack = copier.copy(sample.stack);
  host.insert(host.end(), later.host.begin(), later.host.end());
  corrections.insert(corrections.end(), later.corrections.begin(), later.corrections.end());
  taken = later.taken;
  torn = later.torn;
}

}  // namespace trainprof::model
