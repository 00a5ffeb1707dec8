// The section that holds a batch of stack samples and host readings, with the stacks that it uses.
#pragma once

#include "model/samples.hpp"
#include "recording/bytes.hpp"

namespace trainprof::recording {

std::string encode_samples(const model::SampleBatch& batch);
// The result means nothing if `in` has then failed.
model::SampleBatch decode_samples(ByteReader& in);

}  // namespace trainprof::recording
