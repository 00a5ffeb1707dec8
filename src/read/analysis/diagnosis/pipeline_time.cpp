#include "analysis/diagnosis/pipeline_time.hpp"

namespace trainprof::analysis {

// The longest chain runs through all passes of one stage. Before them, the first micro-batch comes
// through the earlier stages; after them, the last goes back; and between them, the stage waits for
// one round through the later stages.
float pipeline_seconds(std::span<const Cell> stages, Schedule schedule, float micro_batches) {
  float later = 0;   // a micro-batch's time in the later stages
  float update = 0;  // all stages make theirs at the same time
  for (const Cell& stage : stages) {
    later += stage.passes() / micro_batches;
    update = std::max(update, stage.in(model::optimizer));
  }
  float longest = 0;
  float arrival = 0;  // of the first micro-batch
  float way_back = 0;
  auto stages_after = static_cast<float>(stages.size());
  for (const Cell& stage : stages) {
    const float forward = stage.in(model::forward) / micro_batches;
    const float backward = stage.in(model::backward) / micro_batches;
    later -= forward + backward;
    --stages_after;
    // Under 1F1B it waits for two rounds, but runs a pass for each later stage in either.
    const float wait = schedule == Schedule::gpipe || micro_batches <= stages_after
                           ? later
                           : std::max(0.0F, later - stages_after * forward) +
                                 std::max(0.0F, later - stages_after * backward);
    // What a stage does outside its passes can hide in its wait for the first micro-batch.
    arrival = std::max(arrival, stage.work - stage.passes() - stage.in(model::optimizer));
    longest = std::max(longest, arrival + stage.passes() + wait + way_back);
    arrival += forward;
    way_back += backward;
  }
  return longest + update;
}

}  // namespace trainprof::analysis
