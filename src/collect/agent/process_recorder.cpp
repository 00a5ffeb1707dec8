#include "agent/process_recorder.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <sstream>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/processes.hpp"
#include "model/megatron_flags.hpp"

namespace trainprof::agent {
namespace {

constexpr std::size_t max_open_ranges_kept = 32;
constexpr std::size_t max_command_bytes = 256 << 10;
constexpr std::int64_t samples_period_ns = 2 * base::ns_per_second;

template <std::size_t Size>
std::string text_of(const std::array<char, Size>& bytes) {
  return {bytes.data(), ::strnlen(bytes.data(), Size)};
}

model::Variables variables_of(const wire::Hello& hello) {
  model::Variables variables;
  for (std::size_t i = 0; i < hello.launcher.size(); ++i) {
    if (hello.launcher[i][0] != 0)
      variables[wire::launcher_variables[i]] = text_of(hello.launcher[i]);
  }
  return variables;
}

// Its `cmdline` or `environ`, which are gone if the process has ended already.
std::vector<std::string> list_in_proc(pid_t pid, std::string_view file) {
  std::istringstream bytes(
      base::read_file(fmt::format("/proc/{}/{}", pid, file), max_command_bytes).value_or(""));
  std::vector<std::string> words;
  for (std::string word; std::getline(bytes, word, '\0');) words.push_back(word);
  return words;
}

model::CaptureSpan unflushed_in(const wire::Header& header) {
  const std::uint32_t both = header.unflushed.load();
  return {both >> 16, both & 0xFFFF};
}

// Python's last garbage collections are events too; later ones are of a thread that trains on.
bool crashed_in_shutdown(const model::Process& process, const wire::Header& header) {
  constexpr std::int64_t longest_shutdown_ns = 5 * base::ns_per_second;
  const std::int64_t leaving_ns = header.leaving_ns.load();
  const int signal = process.exit.signal.value_or(0);
  return (signal == SIGABRT || signal == SIGSEGV) && leaving_ns > 0 && header.exit_code <= 1 &&
         process.last_event_ns - longest_shutdown_ns < leaving_ns;
}

// A wrapper script may have given the process secrets that the job's command lacks.
base::Secrets with_own_secrets(base::Secrets secrets, pid_t pid) {
  for (const std::string_view entry : list_in_proc(pid, "environ")) {
    const std::size_t equals = entry.find('=');
    secrets.add_variable(entry.substr(0, equals), entry.substr(equals + 1));
  }
  secrets.add_command(list_in_proc(pid, "cmdline"));
  return secrets;
}

model::Frame masked(model::Frame frame, const base::Secrets& secrets) {
  return {secrets.mask_name(std::move(frame.file)), frame.line,
          secrets.mask_name(std::move(frame.function))};
}

void mask_stacks(model::SampleBatch& batch, const base::Secrets& secrets) {
  bool has_secret = false;
  for (model::FunctionId id = 0; id < batch.stacks.function_count(); ++id) {
    const auto& [file, name] = batch.stacks.function(id);
    has_secret = has_secret || secrets.mask_name(file) != file || secrets.mask_name(name) != name;
  }
  if (!has_secret) return;
  const model::StackTable plain = std::exchange(batch.stacks, {});
  for (model::StackSample& sample : batch.samples) {
    model::Stack stack = plain.frames(sample.stack);
    for (model::Frame& frame : stack) frame = masked(frame, secrets);
    sample.stack = batch.stacks.add(stack);
  }
}

RegionReader open_region(NewProcess& connected, base::Secrets secrets) {
  if (!connected.is_our_version)
    throw base::Error("it loaded the probe of another trainprof version");
  if (connected.hello.error == EFBIG) {
    throw base::Error("its limits leave no room for shared memory; raise ulimit -f and -v");
  }
  if (connected.hello.error == EMFILE || connected.hello.error == ETOOMANYREFS)
    throw base::Error("there are too few file descriptors; raise ulimit -n");
  if (connected.hello.error != 0) {
    throw base::Error("it could not make shared memory: {}",
                      base::describe_errno(connected.hello.error));
  }
  return {std::move(connected.memory),
          {connected.hello.shrink},
          with_own_secrets(std::move(secrets), connected.pid)};
}

}  // namespace

ProcessRecorder::ProcessRecorder(NewProcess connected, std::uint32_t number,
                                 const model::Variables& inherited, BlockStore& store,
                                 CaptureController& controller, sampler::Sampler& sampler)
    : store_(store),
      controller_(controller),
      reader_(open_region(connected, {inherited, controller.plan().command})),
      watch_(connected.pid, std::move(connected.pidfd)),
      samples_(
          sampler.connect(connected.pid, [region = reader_.region(), mapping = reader_.mapping()](
                                             auto& state) { read_training_state(region, state); })),
      launcher_identity_(model::identify(variables_of(connected.hello), inherited)),
      process_{
          .host = base::host_name(),
          .number = number,
          .pid = connected.pid,
          .program = text_of(connected.hello.program),
          .identity = launcher_identity_,
          .start_ns = std::clamp<std::int64_t>(connected.hello.start_ns, 0, base::monotonic_ns())} {
  const std::vector<std::string> command = list_in_proc(process_.pid, "cmdline");
  if (auto flags = model::megatron_flags(command.empty() ? controller.plan().command : command))
    process_.facts.emplace(model::megatron_flags_fact, std::move(*flags));
  if (const auto age = base::process_age_seconds(process_.pid)) {
    const double seconds = *age - base::to_seconds(base::monotonic_ns() - process_.start_ns);
    process_.facts.emplace(model::before_probe_fact, fmt::format("{:.3f}", std::max(0.0, seconds)));
  }
  if (connected.hello.shrink > 0) {
    process_.notes.push_back(
        fmt::format("Rings and name tables have 1/{} of their usual size, to fit ulimit -f and -v.",
                    1U << connected.hello.shrink));
  }
}

std::uint64_t ProcessRecorder::drain() {
  // Read first: a capture is off the list only once its last record is in a ring.
  const auto unflushed = unflushed_in(reader_.header());
  last_gpu_capture_ = std::max(last_gpu_capture_, unflushed.last);
  read_header();
  DrainTarget target{.process = process_,
                     .telemetry = telemetry_,
                     .steps = steps_,
                     .detail_for = [this](model::StreamId capture) { return detail_for(capture); },
                     .payload_bytes = store_.payload_bytes(),
                     .on_full =
                         [this](recording::PayloadBuilder& payload) {
                           &payload == &detail_ ? store_.store_detail(detail_, process_, capture_)
                                                : store_telemetry();
                         },
                     .on_saved =
                         [this](model::StreamId capture, model::SavedCapture saved) {
                           controller_.note_saved(process_.identity.rank.value_or(0), capture,
                                                  saved);
                         }};
  const std::uint64_t words = drainer_.drain(reader_, target);
  monitor_.poll(reader_, process_.pid, words > 0);
  // Steps take many times more memory here than in their payload, so a flood is stored early.
  constexpr std::size_t max_held_steps = 1024;
  if (steps_.size() >= max_held_steps) store_telemetry();
  if (words > 0) controller_.note_facts(process_.identity, process_.facts);
  if (sent_revision_ != controller_.selections().revision()) send_selections();
  process_.unflushed = unflushed;
  return words;
}

recording::PayloadBuilder* ProcessRecorder::detail_for(model::StreamId capture) {
  if (!controller_.accepts(capture, excluded_, capture <= last_gpu_capture_)) return nullptr;
  if (capture != capture_) flush_detail();
  capture_ = capture;
  return &detail_;
}

void ProcessRecorder::read_header() {
  const wire::Header& header = reader_.header();
  if (const std::uint64_t named = header.named_rank.load(); named != named_rank_) {
    named_rank_ = named;
    process_.identity = model::with_named_rank(launcher_identity_, static_cast<int>(named >> 32),
                                               static_cast<int>(named));
    send_selections();
  }
  if (const std::int64_t ns = header.leaving_ns.load(); ns > 0 && ns <= base::monotonic_ns()) {
    process_.leaving_ns = ns;
  }
  // A process that was killed after exit(0), while waiting for its GPU for example, failed only at
  // the signal.
  if (process_.exit.signal && header.exit_code == 1) process_.leaving_ns.reset();
  count_drops();
}

void ProcessRecorder::count_drops() {
  const wire::Header& header = reader_.header();
  process_.tallies[model::telemetry_stream].dropped = header.dropped_telemetry.load();
  const std::uint64_t dropped_detail = header.dropped_detail.load();
  if (dropped_detail <= dropped_detail_seen_) return;
  if (detail_for(header.dropped_in.load()) != nullptr) {
    process_.tallies[capture_].dropped += dropped_detail - dropped_detail_seen_;
    has_unstored_drops_ = true;
  }
  dropped_detail_seen_ = dropped_detail;
}

void ProcessRecorder::send_selections() {
  controller_.note_facts(process_.identity, process_.facts);
  sent_revision_ = controller_.selections().revision();
  wire::Header& header = reader_.header();
  header.excluded = excluded_ = controller_.selections().excluded(process_.identity);
  header.rank = process_.identity.rank.value_or(process_.identity.node_rank ? -1 : 0);
  header.world_size = process_.identity.world_size.value_or(-1);
  header.identified_as = named_rank_.value_or(0) + 1;
  controller_.announce_selections();
}

void ProcessRecorder::flush_detail() {
  if (std::exchange(has_unstored_drops_, false) || detail_.size() > 0)
    store_.store_detail(detail_, process_, capture_);
}

void ProcessRecorder::store_telemetry() {
  store_.store_telemetry(telemetry_, process_, std::exchange(steps_, {}));
}

void ProcessRecorder::flush_telemetry() {
  StoredState state{process_.identity, process_.notes.size(), process_.facts, process_.unflushed,
                    process_.tally(model::telemetry_stream).dropped};
  if (telemetry_.size() == 0 && state == stored_state_) return;
  store_telemetry();
  stored_state_ = std::move(state);
}

void ProcessRecorder::take_samples() {
  model::SampleBatch batch = samples_->take();
  if (!batch.empty()) {
    mask_stacks(batch, reader_.secrets());
    telemetry_.add_samples(batch);
    next_samples_ns_ = base::monotonic_ns() + samples_period_ns;
  }
  if (auto note = samples_->take_note()) process_.notes.push_back(std::move(*note));
}

void ProcessRecorder::flush() {
  if (base::monotonic_ns() >= next_samples_ns_) take_samples();
  if (const auto line = samples_->present_line())
    process_.present_line = masked(*line, reader_.secrets());
  flush_detail();
  flush_telemetry();
}

RankProgress ProcessRecorder::progress() const {
  const wire::Header& header = reader_.header();
  return {.pid = process_.pid,
          .has_ended = process_.end_ns.has_value(),
          .steps_ended = std::max(header.step.load(), 1U) - 1,
          .triggers_ended = header.triggers_ended,
          .is_in_trigger = header.is_in_trigger != 0,
          .torch_capture = header.torch_capture,
          .unflushed = unflushed_in(header)};
}

ActivitySnapshot ProcessRecorder::snapshot() const {
  ActivitySnapshot snapshot{read_activity(reader_)};
  snapshot.activity.is_leaving = process_.leaving_ns || process_.end_ns;
  snapshot.activity.idle = base::to_seconds(monitor_.idle_ns());
  if (process_.end_ns) return snapshot;
  sampler::TrainingState state;
  read_training_state(reader_.region(), state);
  snapshot.python = {process_.pid, state.python_minor, std::move(state.trainers)};
  snapshot.readers = readers_;
  return snapshot;
}

void ProcessRecorder::add_names(std::set<std::string>& names, std::size_t limit) const {
  for (wire::NameId id = 1; id <= limit && names.size() < limit; ++id) {
    const auto name = reader_.name(id);
    if (!name) return;
    names.insert(name->text);
  }
}

void ProcessRecorder::add_reading(const model::Reading& reading) {
  telemetry_.add_reading(reading);
}

void ProcessRecorder::mark_ended(std::int64_t now_ns, model::ExitStatus exit) {
  const std::uint32_t own_code = reader_.header().exit_code.load();
  if (!exit.is_known() && own_code >= 1 && own_code <= 256) exit.code = own_code - 1;
  process_.end_ns = now_ns;
  process_.exit = exit;
  process_.open_ranges = reader_.open_ranges(max_open_ranges_kept);
}

model::Process ProcessRecorder::finish() {
  drain();
  flush_detail();
  if (process_.end_ns) add_end_facts(read_activity(reader_), process_.facts);
  add_tail_facts(reader_.header(), process_.facts);
  if (crashed_in_shutdown(process_, reader_.header()))
    process_.facts.emplace(model::end_phase_fact, "shutdown");
  take_samples();
  process_.present_line.reset();
  process_.is_final = true;
  store_telemetry();
  return process_;
}

model::Process ProcessRecorder::describe() const {
  model::Process process = process_;
  process.tallies[model::telemetry_stream].accepted += telemetry_.event_count();
  if (capture_ != 0) process.tallies[capture_].accepted += detail_.event_count();
  return process;
}

}  // namespace trainprof::agent
