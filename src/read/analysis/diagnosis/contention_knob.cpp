// Finds what takes a rank's cores, and so which knob to turn.
#include <fmt/format.h>

#include "analysis/diagnosis/contention.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::array knob_names{"threads", "workers", "ranks", "affinity", "quota", "neighbour"};

// A quota, or a rival for the cores, must account for this share of the waiting.
constexpr double min_share_of_queue = 0.3;
constexpr double min_share_of_cores = 0.25;  // for a second rival to be named
constexpr double min_idle_cores = 0.5;

// Who runs on the CPUs of one rank, in mean numbers of cores.
struct CoreUse {
  int rank = 0;
  int cpus = 1;
  int ranks = 0;    // that have the same CPUs
  int threads = 1;  // of the rank, that compute
  int workers = 0;  // of the rank
  double trainers = 0;
  double other_threads = 0;
  double loaders = 0;
  double children = 0;
  double strangers = 0;
  int idle_elsewhere = 0;

  int cpus_each() const { return std::max(1, cpus / ranks); }
};

double or_zero(double value) { return value > 0 ? value : 0; }

int whole_count(double value) { return static_cast<int>(std::min(or_zero(value) + 0.5, 1e6)); }

CoreUse core_use(const AttemptResult& attempt, const RankResult& rank, StepSpan steps,
                 const HostLoad& own) {
  CoreUse use{.rank = rank.rank,
              .cpus = std::max(1, whole_count(rank.host->figures.cpus.value_or(1))),
              .threads = std::max(1, whole_count(own.rate(HostLoad::compute_threads))),
              .workers = whole_count(own.rate(HostLoad::workers))};
  for (const RankResult& other : attempt.ranks) {
    if (!other.host || other.hostname != rank.hostname ||
        other.host->cpu_set_id != rank.host->cpu_set_id)
      continue;
    const HostLoad load = other.host->load_of_step(steps.first, steps.last).value_or(own);
    ++use.ranks;
    use.trainers += or_zero(load.rate(HostLoad::trainer_cpu));
    use.other_threads += or_zero(load.rate(HostLoad::cpu) - load.rate(HostLoad::trainer_cpu));
    use.loaders += or_zero(load.rate(HostLoad::worker_cpu));
    use.children += or_zero(load.rate(HostLoad::helper_cpu));
  }
  // Under OMP_PROC_BIND, the pool has other CPUs than the thread that trains.
  if (use.other_threads > use.cpus) use.other_threads = 0;
  use.strangers = or_zero(use.cpus - own.rate(HostLoad::idle) - use.trainers - use.other_threads -
                          use.loaders - use.children);
  if (own.rate(HostLoad::idle_elsewhere) >= min_idle_cores)
    use.idle_elsewhere = whole_count(own.rate(HostLoad::idle_elsewhere));
  return use;
}

// "rank 1's 2 cores", or "the 2 cores that 4 ranks share"
std::string cores_named(const CoreUse& use) {
  const std::string cores = use.cpus == 1 ? "one core" : base::counted(use.cpus, "core");
  return use.ranks == 1 ? fmt::format("rank {}'s {}", use.rank, cores)
                        : fmt::format("the {} that {} ranks share", cores, use.ranks);
}

Contention by_quota(const CoreUse& use, double quota) {
  return {.knob = Knob::quota,
          .reason = fmt::format("Rank {}'s cgroup is throttled to a quota of {:.3g} CPU{}.",
                                use.rank, quota, quota == 1 ? "" : "s"),
          .advice = fmt::format(
              "Raise that limit (--cpus in Docker, limits.cpu in Kubernetes){}.",
              use.threads > 1   ? fmt::format(", or lower OMP_NUM_THREADS from {}", use.threads)
              : use.workers > 1 ? fmt::format(", or lower num_workers from {}", use.workers)
                                : "")};
}

Contention by_threads(const CoreUse& use) {
  return {
      .knob = Knob::threads,
      .reason = fmt::format("{} threads of a rank compete for {}.", use.threads, cores_named(use)),
      .advice =
          fmt::format("Set OMP_NUM_THREADS={}, and call torch.set_num_threads() with no "
                      "more. If that is so already, look for busy threads of the script's own.",
                      use.cpus_each())};
}

Contention by_workers(const CoreUse& use) {
  const int spare = use.cpus_each() - use.threads;
  return {.knob = Knob::workers,
          .reason = fmt::format("Loader workers take {:.1f} of {}.", use.loaders, cores_named(use)),
          .advice = use.workers > std::max(1, spare)
                        ? fmt::format("Lower the DataLoader's num_workers from {} to {}, or give "
                                      "the job more cores.",
                                      use.workers, std::max(1, spare))
                        : "Give the job more cores, or make each sample cheaper."};
}

Contention by_ranks(const CoreUse& use) {
  return {.knob = Knob::ranks,
          .reason = fmt::format("{} ranks share {}.", use.ranks, base::counted(use.cpus, "core")),
          .advice = "Give each rank a core of its own, or run fewer ranks on that host."};
}

Contention by_affinity(const CoreUse& use) {
  return {.knob = Knob::affinity,
          .reason = fmt::format("CPU affinity keeps the work on {}, and leaves {} idle.",
                                cores_named(use), base::counted(use.idle_elsewhere, "other core")),
          .advice =
              "Widen the ranks' CPU affinity: see taskset and numactl, --cpus-per-task and "
              "--cpu-bind of srun, --bind-to of mpirun, and the container's cpuset."};
}

Contention by_neighbour(const CoreUse& use, bool is_child) {
  const double cores = std::min<double>(is_child ? use.children : use.strangers, use.cpus);
  return {
      .knob = Knob::neighbour,
      .reason = fmt::format("{} take {} of {}.",
                            is_child ? "Processes that the job started" : "Other processes",
                            percent(cores / use.cpus), cores_named(use)),
      .advice = fmt::format("Find them with top, and stop them or move them to other cores{}.",
                            use.idle_elsewhere > 0 ? "; or widen the rank's CPU affinity" : "")};
}

Contention by_the_job(const CoreUse& use, Contention found) {
  if (use.idle_elsewhere > 0 && use.cpus <= use.ranks) return by_affinity(use);
  if (use.idle_elsewhere > 0) {
    found.advice += fmt::format(" The CPU affinity leaves out {} of that host.",
                                base::counted(use.idle_elsewhere, "idle core"));
  }
  if (use.strangers >= min_share_of_cores * use.cpus)
    found.reason += fmt::format(" Other processes take {} too.", percent(use.strangers / use.cpus));
  return found;
}

// A pool that is too large comes first: it is slower than a small one even on an idle host.
Contention by_rival(const CoreUse& use, double queued_cores) {
  if (use.threads > use.cpus_each() && use.other_threads >= use.trainers / 2)
    return by_the_job(use, by_threads(use));
  const double ranks = use.ranks > use.cpus ? use.trainers * (use.ranks - 1) / use.ranks : 0;
  const double services = use.threads == 1 ? use.other_threads : 0;
  const double most = std::max({ranks, use.loaders, use.children, use.strangers});
  if (most < min_share_of_queue * queued_cores || most < services) {
    return {.is_in_communication = services >= min_share_of_queue * queued_cores,
            .advice = "Check that host for other processes, and for more threads than cores."};
  }
  if (most == use.children || most == use.strangers) return by_neighbour(use, most == use.children);
  return by_the_job(use, most == ranks ? by_ranks(use) : by_workers(use));
}

}  // namespace

Contention find_contention(const AttemptResult& attempt, const RankResult& rank, StepSpan steps,
                           const HostStep& step) {
  const CoreUse use = core_use(attempt, rank, steps, step.load);
  const std::optional<double> quota = rank.host->figures.cpu_quota;
  const double queued_cores = step.queued / step.step;
  Contention found =
      quota && step.load.rate(HostLoad::throttled) >= min_share_of_queue * queued_cores
          ? by_quota(use, *quota)
          : by_rival(use, queued_cores);
  found.evidence = {
      {"knob",
       found.knob ? base::Value(knob_names[static_cast<std::size_t>(*found.knob)]) : base::Value()},
      {"run_queue_seconds", step.queued},
      {"cpus", std::int64_t{use.cpus}},
      {"ranks_on_its_cpus", std::int64_t{use.ranks}},
      {"compute_threads", std::int64_t{use.threads}},
      {"workers", std::int64_t{use.workers}},
      {"cpu_quota", evidence_value(quota)}};
  return found;
}

void Contention::explain(Finding& finding) const {
  finding.cause = Cause::cpu_contention;
  finding.message.add(reason);
  finding.advice = advice;
  finding.evidence.insert(finding.evidence.end(), evidence.begin(), evidence.end());
}

}  // namespace trainprof::analysis
