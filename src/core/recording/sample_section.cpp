#include "recording/sample_section.hpp"

#include <climits>
#include <numeric>

#include "recording/sections.hpp"

namespace trainprof::recording {
namespace {

constexpr std::uint64_t max_host_gauges = 256;
constexpr std::uint64_t max_stack_depth = 1024;
constexpr std::size_t max_sampled_name_bytes = 1024;
constexpr std::int64_t max_weight_ns = 1'000'000'000'000'000;

// A sample's state (3 bits), role (2), whether it is awaited (1), and whether it begins a
// moment.
constexpr std::uint64_t begins_moment = 64;

std::uint64_t flags_of(const model::StackSample& sample) {
  return static_cast<std::uint64_t>(sample.state) | static_cast<std::uint64_t>(sample.role) << 3 |
         (sample.is_awaited ? 32U : 0U);
}

// Like numbers stand together, since that compresses far better than rows.
template <std::size_t Count>
void put_columns(std::string& out, const std::array<std::string, Count>& columns) {
  for (const std::string& column : columns) put_text(out, column);
}

template <typename... Readers>
void fail_with(ByteReader& in, const Readers&... columns) {
  if ((columns.has_failed() || ...)) in.fail();
}

void put_phase(std::string& out, model::Phase phase) {
  put_number(out, phase == model::other ? 0 : 1 + phase);
}

// A later version's phases count as `other`.
model::Phase get_phase(ByteReader& in) {
  const std::uint64_t number = in.number() - 1;
  return number < model::other ? static_cast<model::Phase>(number) : model::other;
}

void put_stacks(std::string& out, const model::StackTable& stacks) {
  std::array<std::string, 6> columns;
  auto& [files, function_files, names, parents, functions, lines] = columns;
  std::map<std::string_view, std::size_t> file_numbers;
  for (model::FunctionId id = 0; id < stacks.function_count(); ++id) {
    const model::Function& function = stacks.function(id);
    const auto [file, is_new] = file_numbers.try_emplace(function.file, file_numbers.size());
    if (is_new) put_text(files, function.file);
    put_number(function_files, file->second);
    put_text(names, function.name);
  }
  for (model::StackId id = 1; id < stacks.size(); ++id) {
    put_number(parents, id - 1 - stacks.node(id).parent);
    put_number(functions, stacks.node(id).function);
    put_number(lines, stacks.node(id).line);
  }
  put_columns(out, columns);
}

void get_stacks(ByteReader& in, model::StackTable& stacks) {
  ByteReader files(in.text());
  ByteReader function_files(in.text());
  ByteReader names(in.text());
  ByteReader parents(in.text());
  ByteReader functions(in.text());
  ByteReader lines(in.text());
  std::vector<std::string_view> paths;
  while (files.has_more()) paths.push_back(files.text().substr(0, max_sampled_name_bytes));
  while (names.has_more() && !paths.empty()) {
    const std::size_t number = stacks.function_count();
    const model::Function function{std::string(paths[function_files.number(paths.size() - 1)]),
                                   std::string(names.text().substr(0, max_sampled_name_bytes))};
    if (stacks.add(function) != number) names.fail();
  }
  std::vector<std::uint16_t> depths{0};
  while (parents.has_more() && stacks.function_count() > 0) {
    const std::size_t id = stacks.size();
    const model::StackTable::Node node{
        static_cast<model::StackId>(id - 1 - parents.number(id - 1)),
        static_cast<model::FunctionId>(functions.number(stacks.function_count() - 1)),
        static_cast<std::uint32_t>(lines.number(INT_MAX))};
    if (stacks.add(node) != id || depths.emplace_back(depths[node.parent] + 1) > max_stack_depth)
      parents.fail();
  }
  fail_with(in, files, function_files, names, parents, functions, lines);
}

void put_samples(std::string& out, std::span<const model::StackSample> samples) {
  const std::int64_t first_ns = samples.empty() ? 0 : samples.front().time_ns;
  std::int64_t unit_ns = 0;
  for (const model::StackSample& sample : samples)
    unit_ns = std::gcd(unit_ns, std::gcd(sample.time_ns - first_ns, sample.weight_ns));
  unit_ns = std::max<std::int64_t>(unit_ns, 1);
  put_number(out, static_cast<std::uint64_t>(first_ns));
  put_number(out, static_cast<std::uint64_t>(unit_ns));

  std::array<std::string, 8> columns;
  auto& [gaps, weights, phases, flags, own, of_threads, of_workers, of_children] = columns;
  const std::array stacks{&own, &of_threads, &of_workers, &of_children};
  const model::StackSample* last = nullptr;
  for (const model::StackSample& sample : samples) {
    const bool is_first = last == nullptr || last->time_ns != sample.time_ns;
    if (is_first) {
      const std::int64_t gap_ns = last == nullptr ? 0 : sample.time_ns - last->time_ns;
      put_signed(gaps, gap_ns / unit_ns);
      put_signed(weights, (sample.weight_ns - gap_ns) / unit_ns);
      put_phase(phases, sample.phase);
    }
    put_number(flags, flags_of(sample) | (is_first ? begins_moment : 0));
    put_number(*stacks.at(static_cast<std::size_t>(sample.role)), sample.stack);
    last = &sample;
  }
  put_columns(out, columns);
}

void get_samples(ByteReader& in, model::SampleBatch& batch) {
  model::StackSample sample{.time_ns = in.nanoseconds()};
  const std::int64_t unit_ns = std::max<std::int64_t>(in.nanoseconds(), 1);
  ByteReader gaps(in.text());
  ByteReader weights(in.text());
  ByteReader phases(in.text());
  ByteReader flags(in.text());
  std::array stacks{ByteReader(in.text()), ByteReader(in.text()), ByteReader(in.text()),
                    ByteReader(in.text())};
  const auto most_units = static_cast<std::uint64_t>(model::max_ns / unit_ns);
  while (flags.has_more()) {
    const std::uint64_t bits = flags.number(2 * begins_moment - 1);
    if ((bits & begins_moment) != 0) {
      const std::int64_t gap_ns = unzigzag(gaps.number(most_units)) * unit_ns;
      sample.time_ns += gap_ns;
      sample.weight_ns = gap_ns + unzigzag(weights.number(most_units)) * unit_ns;
      sample.phase = get_phase(phases);
    }
    if (sample.time_ns < 0 || sample.time_ns > model::max_ns || sample.weight_ns < 0 ||
        sample.weight_ns > max_weight_ns)
      flags.fail();
    sample.state = static_cast<model::ThreadState>((bits & 7) % model::thread_states.size());
    sample.role = static_cast<model::ThreadRole>(bits >> 3 & 3);
    sample.is_awaited = (bits & 32) != 0;
    sample.stack =
        static_cast<model::StackId>(stacks.at(bits >> 3 & 3).number(batch.stacks.size() - 1));
    batch.samples.push_back(sample);
  }
  fail_with(in, gaps, weights, phases, flags, stacks[0], stacks[1], stacks[2], stacks[3]);
}

// Each column has the differences of its optionals.
void put_host(std::string& out, std::span<const model::HostReading> readings) {
  std::string times;
  for (std::int64_t last_ns = 0; const model::HostReading& reading : readings)
    put_signed(times, reading.time_ns - std::exchange(last_ns, reading.time_ns));
  put_text(out, times);
  put_number(out, readings.empty() ? 0 : model::host_gauge_count);
  for (std::size_t gauge = 0; gauge < model::host_gauge_count && !readings.empty(); ++gauge) {
    std::string column;
    for (std::int64_t last = 0; const model::HostReading& reading : readings) {
      const std::optional<std::int64_t>& value = reading.values[gauge];
      const std::int64_t number =
          value ? 1 + std::clamp<std::int64_t>(*value, 0, model::max_ns - 1) : 0;
      put_signed(column, number - std::exchange(last, number));
    }
    put_text(out, column);
  }
}

void get_host(ByteReader& in, std::vector<model::HostReading>& readings) {
  constexpr std::size_t max_readings = 65536;
  ByteReader times(in.text());
  for (std::int64_t last_ns = 0; times.has_more() && readings.size() < max_readings;)
    last_ns = readings.emplace_back().time_ns = times.time_after(last_ns);
  fail_with(in, times);
  const std::uint64_t gauges = in.number(max_host_gauges);
  for (std::size_t gauge = 0; gauge < gauges; ++gauge) {
    ByteReader column(in.text());
    if (gauge >= model::host_gauge_count) continue;
    for (std::int64_t number = 0; model::HostReading & reading : readings) {
      number = column.time_after(number);
      if (number > 0) reading.values[gauge] = number - 1;
    }
    fail_with(in, column);
  }
}

}  // namespace

std::string encode_samples(const model::SampleBatch& batch) {
  std::string out;
  put_number(out, batch.taken);
  put_number(out, batch.torn);
  put_stacks(out, batch.stacks);
  put_samples(out, batch.samples);
  put_host(out, batch.host);
  std::string corrections;
  for (std::int64_t last_ns = 0; const auto& [begin_ns, end_ns, phase] : batch.corrections) {
    put_signed(corrections, begin_ns - std::exchange(last_ns, end_ns));
    put_signed(corrections, end_ns - begin_ns);
    put_phase(corrections, phase);
  }
  put_text(out, corrections);
  return out;
}

model::SampleBatch decode_samples(ByteReader& in) {
  model::SampleBatch batch;
  batch.taken = in.number();
  batch.torn = in.number();
  get_stacks(in, batch.stacks);
  get_samples(in, batch);
  get_host(in, batch.host);
  ByteReader corrections(in.text());
  for (std::int64_t last_ns = 0; corrections.has_more();) {
    const std::int64_t begin_ns = corrections.time_after(last_ns);
    last_ns = corrections.time_after(begin_ns);
    batch.corrections.push_back({begin_ns, last_ns, get_phase(corrections)});
  }
  fail_with(in, corrections);
  return batch;
}

}  // namespace trainprof::recording
