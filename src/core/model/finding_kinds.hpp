// The kinds of finding and their causes, with the names that reports give them (docs/findings.md).
#pragma once

#include <string>
#include <variant>

#include "base/enum_names.hpp"
#include "model/phases.hpp"

namespace trainprof::model {

enum class FindingKind : std::uint8_t {
  straggler,
  moving_straggler,
  stage_imbalance,
  gc_pause,
  input_bound,
  exposed_comm,
  periodic_stall,
  stall,
  launch_bound,
  slow_link,
  throttling,
  memory_growth,
  host_memory_growth,
  overhead,
  slowdown,
  unexplained,
  hang,
  crash,
  missing_rank
};

enum class Severity : std::uint8_t {
  slowdown,  // it costs a share of the time in steps
  failure,   // something went wrong, but the job may have gone on
  fatal      // it ended or froze the job
};

struct FindingKindRow {
  FindingKind value;
  std::string_view name;
  Severity severity = Severity::slowdown;
};

inline constexpr auto finding_kinds = std::to_array<FindingKindRow>({
    {FindingKind::straggler, "straggler"},
    {FindingKind::moving_straggler, "moving_straggler"},
    {FindingKind::stage_imbalance, "stage_imbalance"},
    {FindingKind::gc_pause, "gc_pause"},
    {FindingKind::input_bound, "input_bound"},
    {FindingKind::exposed_comm, "exposed_comm"},
    {FindingKind::periodic_stall, "periodic_stall"},
    {FindingKind::stall, "stall"},
    {FindingKind::launch_bound, "launch_bound"},
    {FindingKind::slow_link, "slow_link"},
    {FindingKind::throttling, "throttling"},
    {FindingKind::memory_growth, "memory_growth"},
    {FindingKind::host_memory_growth, "host_memory_growth"},
    {FindingKind::overhead, "overhead"},
    {FindingKind::slowdown, "slowdown"},
    {FindingKind::unexplained, "unexplained"},
    {FindingKind::hang, "hang", Severity::fatal},
    {FindingKind::crash, "crash", Severity::fatal},
    {FindingKind::missing_rank, "missing_rank", Severity::failure},
});
constexpr auto& enum_table(FindingKind) { return finding_kinds; }

inline bool is_fatal(FindingKind kind) { return base::enum_row(kind).severity == Severity::fatal; }
inline bool is_failure(FindingKind kind) {
  return base::enum_row(kind).severity >= Severity::failure;
}

// Why a finding came about: a cause that we know, the phase in which the time went, or a name from
// outside, which is an exception's type, a signal or one of NVML's throttle reasons.
class Cause {
 public:
  enum Known : std::uint8_t {
    // of slowdowns
    gc,
    tokens,
    inputs,
    gpu_compute,
    host,
    throttling,
    transfer,
    worker_startup,
    extra_gradient_sync,
    cpu_contention,
    gil,
    startup,
    shutdown,
    // of hangs, crashes and missing ranks
    stopped,
    died,
    exited,
    unreachable,
    unrecorded,
    mismatch,
    deadlock,
    timeout,
    exit,
    node
  };

  Cause() = default;
  Cause(Known known) : value_(known) {}
  Cause(Phase phase) : value_(phase) {}
  static Cause external(std::string name);
  // The inverse of name().
  static Cause parse(std::string_view name);

  std::string_view name() const;
  bool operator==(const Cause&) const = default;

 private:
  std::variant<Phase, Known, std::string> value_ = Phase::other;
};

inline constexpr auto cause_names = std::to_array<base::EnumName<Cause::Known>>({
    {Cause::gc, "gc"},
    {Cause::tokens, "tokens"},
    {Cause::inputs, "inputs"},
    {Cause::gpu_compute, "gpu_compute"},
    {Cause::host, "host"},
    {Cause::throttling, "throttling"},
    {Cause::transfer, "transfer"},
    {Cause::worker_startup, "worker_startup"},
    {Cause::extra_gradient_sync, "extra_gradient_sync"},
    {Cause::cpu_contention, "cpu_contention"},
    {Cause::gil, "gil"},
    {Cause::startup, "startup"},
    {Cause::shutdown, "shutdown"},
    {Cause::stopped, "stopped"},
    {Cause::died, "died"},
    {Cause::exited, "exited"},
    {Cause::unreachable, "unreachable"},
    {Cause::unrecorded, "unrecorded"},
    {Cause::mismatch, "mismatch"},
    {Cause::deadlock, "deadlock"},
    {Cause::timeout, "timeout"},
    {Cause::exit, "exit"},
    {Cause::node, "node"},
});
constexpr auto& enum_table(Cause::Known) { return cause_names; }

inline Cause Cause::external(std::string name) {
  Cause cause;
  cause.value_ = std::move(name);
  return cause;
}

inline Cause Cause::parse(std::string_view name) {
  if (const auto known = base::parse_enum<Known>(name)) return *known;
  for (const PhaseInfo& phase : phases) {
    if (phase.name == name) return phase.value;
  }
  return external(std::string(name));
}

inline std::string_view Cause::name() const {
  if (const auto* known = std::get_if<Known>(&value_)) return base::enum_name(*known);
  if (const auto* phase = std::get_if<Phase>(&value_)) return phase_names[*phase];
  return std::get<std::string>(value_);
}

}  // namespace trainprof::model
