// The advice that depends on how the job is set up. None of it asks for what the job already does.
#pragma once

#include "analysis/result.hpp"
#include "model/training_facts.hpp"

namespace trainprof::analysis {

// Of the first of these ranks or, if there is none, of the attempt's first.
model::TrainingFacts facts_of(const AttemptResult& attempt, std::span<const int> ranks = {});

// "Raise the DataLoader's num_workers from 2", without a full stop.
std::string advice_on_workers(const model::TrainingFacts& facts);
std::string advice_on_loader(const model::TrainingFacts& facts);
std::string advice_on_eval_loader(const model::TrainingFacts& facts);
std::string advice_on_gc(const model::TrainingFacts& facts);
std::string advice_on_exposed_comm(const model::TrainingFacts& facts);
std::string advice_on_launches(const model::TrainingFacts& facts);

std::string advice_on_side_phase(model::Phase phase, const model::TrainingFacts& facts,
                                 bool is_on_all_ranks);

}  // namespace trainprof::analysis
