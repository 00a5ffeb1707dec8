// What `trainprof run` and `trainprof start` were asked to do.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace trainprof::config {

// What opens a capture. `none` is the launch, unless steps or a delay are given.
enum class CaptureRange : std::uint8_t { none, manual, cuda_profiler_api, nvtx, anomaly };

// What follows a range that a rank opened, as in nsys.
struct RangeEnd {
  bool is_ignored = false;                  // none: the capture stays open
  std::optional<std::uint32_t> ranges = 1;  // how many are captured; empty for all
  bool shuts_down = false;                  // the job is ended after the last
};

enum class Backend : std::uint8_t { native, torch, nsys };

enum class ReportMode : std::uint8_t { automatic, full, none };

// Both ends are included.
template <typename Number>
struct Interval {
  Number first;
  Number last;

  bool operator==(const Interval&) const = default;
};

// Sorted, without overlap.
using StepWindows = std::vector<Interval<std::uint32_t>>;
using RankList = std::vector<Interval<int>>;

struct Settings {
  std::vector<std::string> command;
  std::map<std::string, std::string> env;  // added to the job's environment
  std::optional<std::string> working_dir;  // the job's

  std::optional<std::string> config;  // the YAML file that was read
  std::optional<std::string> output;
  bool force_overwrite = false;
  std::optional<std::string> session;
  std::optional<ReportMode> report;  // unset: see session/final_report.hpp

  std::optional<int> nproc_per_node;
  std::optional<int> nnodes;
  std::optional<int> node_rank;
  std::optional<std::string> master_addr;
  std::optional<int> master_port;
  std::optional<int> control_port;

  std::optional<double> hang_timeout;  // seconds; unset: learned from the step time
  bool kills_on_hang = false;
  std::optional<std::string> prometheus_file;

  std::optional<CaptureRange> capture_range;  // unset: `none`, but see agent/kernel_limit.hpp
  std::optional<RangeEnd> capture_range_end;  // unset: `stop`, but `repeat` for start_capture()
  StepWindows steps;
  std::optional<double> delay;  // seconds
  std::optional<double> duration;
  std::optional<std::string> nvtx_capture;
  std::optional<std::string> step_range;
  std::optional<int> max_anomalies;
  std::uint64_t max_detail = std::uint64_t{1} << 30;

  RankList ranks;  // with `one_per_stage`, the union; with neither, all
  bool one_per_stage = false;
  std::optional<int> tp;
  std::optional<int> pp;
  std::optional<int> cp;
  std::optional<int> ep;
  std::optional<int> etp;
  std::optional<int> dp;
  std::optional<int> vpp;
  bool is_pp_before_dp = false;      // --rank-order tp-cp-ep-pp-dp
  std::vector<std::string> modules;  // in place of the sizes; see modules.hpp
  std::optional<std::string> language_model;

  std::optional<std::string> device;
  std::optional<double> peak_tflops;
  std::optional<std::string> dtype;
  std::optional<std::int64_t> params;
  std::optional<std::int64_t> active_params;
  std::optional<int> layers;
  std::optional<int> heads;
  std::optional<int> head_size;
  std::optional<int> seq_len;
  std::optional<bool> remat;
  std::optional<std::int64_t> tokens_per_step;
  std::optional<double> flops_per_step;

  std::optional<int> sample_rate;  // of stacks, in Hz; unset: by the job's age and pace

  Backend backend = Backend::native;
  std::optional<int> level;  // unset: 1
  bool communication = false;
  bool with_stack = false;
  bool with_flops = false;
  bool with_modules = false;
  bool record_shapes = false;
  bool profile_memory = false;
  bool memory_snapshot = false;
  bool execution_trace = false;
  bool keep_raw = false;
  bool nic_metrics = false;
  std::vector<std::string> trace;     // nsys's -t
  std::optional<std::string> sample;  // nsys's -s
  std::vector<std::string> nsys_args;

  bool dry_run = false;

  // What was adjusted or cannot be served; said before the job starts, and kept in the report.
  std::vector<std::string> notes;
  // By YAML key, how each option that was given is named in a message: its flag, or its place.
  std::map<std::string, std::string> origins;
};

struct StartSettings {
  std::optional<std::uint32_t> steps;
  std::optional<double> duration;
  RankList ranks;  // empty: as the session was told
  std::optional<Backend> backend;
};

}  // namespace trainprof::config
