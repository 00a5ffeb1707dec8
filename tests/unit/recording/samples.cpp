#include <random>

#include "recording/payload.hpp"
#include "recording/sample_section.hpp"
#include "support.hpp"

using namespace trainprof;

namespace {

model::SampleBatch random_batch(std::mt19937_64& random, std::int64_t& time_ns) {
  model::SampleBatch batch{.taken = random() >> 8, .torn = random() % 100};
  const auto unit_ns = static_cast<std::int64_t>(1 + random() % 100'000);
  for (std::uint64_t moments = random() % 60; moments > 0; --moments) {
    time_ns += unit_ns * static_cast<std::int64_t>(1 + random() % 500);
    model::StackSample sample{.time_ns = time_ns,
                              .weight_ns = unit_ns * static_cast<std::int64_t>(random() % 500),
                              .phase = static_cast<model::Phase>(random() % model::phases.size())};
    for (std::uint64_t threads = 1 + random() % 4; threads > 0; --threads) {
      model::Stack stack(random() % 8);
      for (model::Frame& frame : stack) {
        frame = {
            std::string(random() % 3, static_cast<char>(random() % 3)), {}, {"fg"[random() % 2]}};
        if (random() % 4 != 0)
          frame.line = static_cast<int>(1 + (random() >> (34 + random() % 30)));
      }
      sample.stack = batch.stacks.add(stack);
      sample.role = static_cast<model::ThreadRole>(random() % model::thread_roles.size());
      sample.state = static_cast<model::ThreadState>(random() % model::thread_states.size());
      sample.is_awaited = random() % 2 == 0;
      batch.samples.push_back(sample);
    }
    if (random() % 8 == 0) batch.corrections.push_back({time_ns / 2, time_ns, sample.phase});
    model::HostReading& reading = batch.host.emplace_back(model::HostReading{time_ns});
    for (auto& value : reading.values) {
      if (random() % 4 != 0) value = static_cast<std::int64_t>(random() >> (5 + random() % 59));
    }
  }
  return batch;
}

struct CollectedSamples final : model::EventSink {
  bool wants_samples() override { return true; }
  void on_samples(const model::SampleBatch& batch) override {
    for (model::StackSample sample : batch.samples) {
      const model::Stack stack = batch.stacks.frames(std::exchange(sample.stack, 0));
      samples.emplace_back(sample, stack);
    }
    host.insert(host.end(), batch.host.begin(), batch.host.end());
    corrections.insert(corrections.end(), batch.corrections.begin(), batch.corrections.end());
  }

  std::vector<std::pair<model::StackSample, model::Stack>> samples;
  std::vector<model::HostReading> host;
  std::vector<model::PhaseCorrection> corrections;
};

}  // namespace

TEST_CASE("samples come back from a payload as they went in, whatever batches they came in") {
  std::mt19937_64 random(11);
  for (int round = 0; round < 40; ++round) {
    recording::PayloadBuilder builder;
    CollectedSamples expected;
    std::int64_t time_ns = 1;
    for (std::uint64_t batches = random() % 4; batches > 0; --batches) {
      const model::SampleBatch batch = random_batch(random, time_ns);
      builder.add_samples(batch);
      expected.on_samples(batch);
    }
    CHECK(builder.event_count() == 0);
    CollectedSamples found;
    REQUIRE(recording::read_events(builder.finish({}, model::telemetry_stream), found));
    CHECK(found.samples == expected.samples);
    CHECK(found.host == expected.host);
    CHECK(found.corrections == expected.corrections);
  }
}

TEST_CASE("a damaged section of samples is refused, or has only stacks that it defines") {
  std::mt19937_64 random(12);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::int64_t time_ns = 1;
    std::string bytes = recording::encode_samples(random_batch(random, time_ns));
    bytes[random() % std::min<std::size_t>(bytes.size(), 1500)] = static_cast<char>(random());
    recording::ByteReader in(bytes);
    const model::SampleBatch batch = recording::decode_samples(in);
    refused += in.has_failed() ? 1 : 0;
    CHECK((in.has_failed() || std::ranges::all_of(batch.samples, [&](const auto& sample) {
             return sample.stack < batch.stacks.size() && sample.weight_ns >= 0;
           })));
  }
  CHECK(refused > 30);
}
