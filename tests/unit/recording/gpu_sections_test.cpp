#include <random>

#include "recording/payload.hpp"
#include "support.hpp"

using namespace trainprof;
using namespace trainprof::recording;

namespace {

struct GpuEvents final : model::EventSink {
  void on_name(model::NameId /*id*/, std::string_view /*text*/,
               std::string_view /*domain*/) override {}
  void on_thread_name(std::uint32_t /*thread*/, std::string_view /*name*/) override {}
  void on_counter(const model::CounterSample& /*sample*/) override {}
  void on_stream(model::StreamId id) override { stream = id; }
  void on_step(const model::StepPart& part) override { steps.push_back(part); }
  void on_spans(std::uint32_t /*thread*/, std::span<const model::Span> more) override {
    append(timers, more);
  }
  void on_gpu_events(std::span<const model::GpuEvent> more) override { append(work, more); }
  void on_launches(std::span<const model::Launch> more) override { append(launches, more); }
  void on_collective(const model::Collective& one) override { collectives.push_back(one); }
  void on_reading(const model::Reading& one) override { readings.push_back(one); }

  static void append(auto& to, const auto& more) { to.insert(to.end(), more.begin(), more.end()); }

  model::StreamId stream = 0;
  std::vector<model::StepPart> steps;
  std::vector<model::Span> timers;
  std::vector<model::GpuEvent> work;
  std::vector<model::Launch> launches;
  std::vector<model::Collective> collectives;
  std::vector<model::Reading> readings;
};

const model::Process gpu_process{
    .is_final = true, .facts = {{"gpu.name", "A GPU"}, {"", ""}}, .unflushed = {2, 5}};

std::string random_payload(std::mt19937_64& random, GpuEvents& added) {
  PayloadBuilder builder;
  const auto number = [&] { return random() >> random() % 64; };
  const auto small = [&] { return static_cast<std::uint32_t>(number()); };
  const auto time = [&] { return static_cast<std::int64_t>(number() >> 5); };
  const auto maybe = [&](auto value) {
    return random() % 2 == 0 ? std::optional(value) : std::nullopt;
  };
  for (std::uint64_t left = 1 + random() % 50; left > 0; --left) {
    const auto name = static_cast<model::NameId>(random());
    const std::int64_t begin_ns = time();
    builder.add_step(added.steps.emplace_back(model::StepPart{.number = number(),
                                                              .begin_ns = begin_ns,
                                                              .end_ns = begin_ns + time(),
                                                              .is_on_device = true}));
    builder.add_span(small(), added.timers.emplace_back(model::Span{
                                  model::SpanKind::cuda_timer, name, begin_ns, begin_ns + time()}));
    builder.add_gpu_event(added.work.emplace_back(
        model::GpuEvent{static_cast<model::GpuKind>(random() % 3), name, small(), small(), small(),
                        number(), begin_ns, begin_ns + time(), number()}));
    builder.add_launch(added.launches.emplace_back(
        model::Launch{name, small(), number(), begin_ns, begin_ns + time()}));
    builder.add_collective(added.collectives.emplace_back(
        model::Collective{static_cast<model::CollectiveKind>(random() % 13), maybe(name),
                          maybe(name), maybe(name), maybe(small()), maybe(small()),
                          maybe(number() / 2), maybe(number() / 2), number(), small(), time()}));
    builder.add_reading(added.readings.emplace_back(
        model::Reading{static_cast<model::Gauge>(random() % model::gauge_count), time(),
                       static_cast<double>(time()) / 7}));
  }
  return builder.finish(gpu_process, 3);
}

}  // namespace

TEST_CASE("any GPU events come back from a payload as they went in") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    GpuEvents added;
    const std::string payload = random_payload(random, added);
    GpuEvents read;
    REQUIRE(read_events(payload, read));
    CHECK(read.stream == 3);
    CHECK(read.steps == added.steps);
    CHECK(read.timers == added.timers);
    CHECK(read.work == added.work);
    CHECK(read.launches == added.launches);
    CHECK(read.collectives == added.collectives);
    CHECK(read.readings == added.readings);
    const PayloadHeading heading = read_heading(payload).value();
    CHECK(heading.process == gpu_process);
    CHECK(heading.event_count == 6 * added.work.size());
  }
}

TEST_CASE("damaged GPU sections never yield work that runs backwards, or an unknown kind") {
  std::mt19937_64 random(2);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    GpuEvents unused;
    std::string payload = random_payload(random, unused);
    for (int fault = 0; fault < 5; ++fault)
      payload[random() % payload.size()] = static_cast<char>(random());
    GpuEvents read;
    refused += read_events(payload, read) ? 0 : 1;
    CHECK(std::ranges::all_of(read.work, [](const model::GpuEvent& event) {
      return 0 <= event.begin_ns && event.begin_ns <= event.end_ns &&
             event.kind <= model::GpuKind::memset;
    }));
  }
  CHECK(refused > 0);
}
