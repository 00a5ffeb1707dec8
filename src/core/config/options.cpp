#include "config/options.hpp"

#include <algorithm>

#include "config/modules.hpp"
#include "config/nsys_options.hpp"
#include "config/values.hpp"
#include "model/found_layout.hpp"
#include "model/peaks.hpp"

namespace trainprof::config {
namespace {

template <typename T>
base::Value to_value(const T& value) {
  if constexpr (std::is_same_v<T, RankList>) {
    return value.empty() ? base::Value{} : format_ranks(value);
  } else if constexpr (std::is_same_v<T, StepWindows>) {
    return value.empty() ? base::Value{} : format_steps(value);
  } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, RangeEnd>) {
    return name_of(value);
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return static_cast<std::int64_t>(value);
  } else {
    return value;
  }
}

template <typename T>
base::Value to_value(const std::optional<T>& value) {
  return value ? to_value(*value) : base::Value{};
}

// Binds an option to a field of Settings. `parse` either returns the field's value, or takes the
// settings and changes them itself.
template <typename Field, typename Parse>
Option option(Option described, Field Settings::*field, Parse parse) {
  if constexpr (std::is_invocable_v<Parse, std::string_view>) {
    described.set = [=](Settings& all, std::string_view text) { all.*field = parse(text); };
  } else {
    described.set = parse;
  }
  described.reset = [=](Settings& all) { all.*field = Settings{}.*field; };
  described.get = [=](const Settings& all) { return to_value(all.*field); };
  return described;
}

Option boolean(Option described, bool Settings::*field) {
  described.shape = Shape::boolean;
  return option(std::move(described), field, parse_switch);
}

Option integer(Option described, std::optional<int> Settings::*field, int min, int max) {
  described.shape = Shape::integer;
  return option(std::move(described), field,
                [=](std::string_view text) { return parse_integer(text, min, max); });
}

Option words(Option described, std::optional<std::string> Settings::*field, std::size_t max_bytes) {
  return option(std::move(described), field,
                [=](std::string_view text) { return parse_text(text, max_bytes); });
}

// As in nsys, 0 is the same as leaving the option out.
Option seconds(Option described, std::optional<double> Settings::*field) {
  return option(std::move(described), field, [](std::string_view text) {
    const double amount = parse_seconds(text);
    return amount > 0 ? std::optional(amount) : std::nullopt;
  });
}

using Options = std::vector<Option>;

Options run_folder_options() {
  return {
      words({"config", {}, "FILE", "Read the job from this YAML file; flags win"},
            &Settings::config, max_path_bytes),
      boolean({"dry-run", {}, "", "Print the settings as YAML and start nothing"},
              &Settings::dry_run),
      words({"output", {"-o"}, "DIR", "Folder for the run (trainprof-runs/SESSION)"},
            &Settings::output, max_path_bytes),
      boolean({"force-overwrite", {"-f"}, "", "Replace the run that is already there"},
              &Settings::force_overwrite),
      option({"session",
              {"--session-new"},
              "NAME",
              "Name for start, stop and status (date or job id)"},
             &Settings::session, parse_session_name),
      option({"report",
              {},
              "WHAT",
              "At the job's end: auto (what is quick; default), full or none",
              Shape::text,
              choices_of<ReportMode>()},
             &Settings::report, parse_named<ReportMode>),
      words({"step-range", {}, "NAME", "Take steps from this NVTX range"}, &Settings::step_range,
            1024),
      option({"max-detail", {}, "SIZE", "Close the capture at this size on disk (1G)"},
             &Settings::max_detail,
             [](std::string_view text) { return parse_size(text, 64 << 10); }),
      integer({"sample-rate", {}, "HZ", "Python stacks a second; 0 is off (100, falling to 5)"},
              &Settings::sample_rate, 0, 1000),
  };
}

void set_range_end(Settings& settings, std::string_view text) {
  std::string mode;
  settings.capture_range_end = parse_range_end(text, mode);
  if (mode.empty()) return;
  settings.notes.push_back(fmt::format(
      "The :{} of --capture-range-end has no effect: each capture is written when it closes.",
      mode));
}

Options window_options() {
  return {
      option({"steps",
              {},
              "A-B[,C-D]",
              "Capture these steps, from 1, both ends included",
              Shape::list},
             &Settings::steps, parse_steps),
      seconds({"delay", {"-y"}, "TIME", "Open the capture this long after launch"},
              &Settings::delay),
      seconds({"duration", {"-d"}, "TIME", "Close each capture after this long"},
              &Settings::duration),
      option({"capture-range",
              {"-c"},
              "WHAT",
              "none (the whole job), manual, cudaProfilerApi, nvtx or anomaly",
              Shape::text,
              choices_of<CaptureRange>()},
             &Settings::capture_range, parse_capture_range),
      option({"capture-range-end",
              {},
              "WHAT",
              "none, stop (default), stop-shutdown, repeat[:N] or repeat-shutdown:N"},
             &Settings::capture_range_end, set_range_end),
      words({"nvtx-capture", {"-p"}, "NAME[@DOMAIN]", "Capture while this NVTX range is open"},
            &Settings::nvtx_capture, 1024),
      integer({"max-anomalies", {}, "N", "Capture at most this many slow steps (5)"},
              &Settings::max_anomalies, 0, 1000),
  };
}

Options rank_options() {
  return {
      option({"ranks", {}, "LIST", "Who captures, such as 0,4-7 (all)", Shape::list},
             &Settings::ranks, parse_ranks),
      boolean({"one-per-stage", {}, "", "The lowest rank of each pipeline stage captures"},
              &Settings::one_per_stage),
  };
}

Options detail_options() {
  return {
      option({"backend",
              {},
              "NAME",
              "Who records the timeline: native (default), torch or nsys",
              Shape::text,
              choices_of<Backend>()},
             &Settings::backend, parse_named<Backend>),
      integer({"level",
               {},
               "0|1|2",
               "0: ranges, kernels; 1 (default): launches, collectives; 2: operators"},
              &Settings::level, 0, 2),
      boolean(
          {"communication", {}, "", "Record each collective's size and group (level 1 or more)"},
          &Settings::communication),
      boolean({"with-stack", {}, "", "Record operators' Python stacks (torch)"},
              &Settings::with_stack),
      boolean({"with-flops", {}, "", "Estimate operators' FLOPs (torch)"}, &Settings::with_flops),
      boolean({"with-modules", {}, "", "Record operators' module hierarchy (torch)"},
              &Settings::with_modules),
      boolean({"record-shapes", {}, "", "Record operators' input shapes (torch)"},
              &Settings::record_shapes),
      boolean({"profile-memory", {}, "", "Record tensor allocations (torch)"},
              &Settings::profile_memory),
      boolean({"memory-snapshot", {}, "", "Save a snapshot of the CUDA allocator (torch)"},
              &Settings::memory_snapshot),
      boolean({"execution-trace", {}, "", "Save an execution trace for Chakra (torch)"},
              &Settings::execution_trace),
      boolean({"keep-raw", {}, "", "Keep the backend's intermediate files (torch, nsys)"},
              &Settings::keep_raw),
      boolean({"nic-metrics", {}, "", "Sample InfiniBand and Ethernet counters"},
              &Settings::nic_metrics),
      option({"trace", {"-t"}, "LIST", "APIs to trace, such as cuda,nvtx,osrt (nsys)", Shape::list},
             &Settings::trace, parse_trace),
      option({"sample",
              {"-s"},
              "WHAT",
              "CPU sampling: none, process-tree or system-wide (nsys)",
              Shape::text,
              sample_names()},
             &Settings::sample, parse_sample),
      option(
          {"nsys-arg", {}, "ARG", "One more argument for nsys; may be repeated", Shape::repeated},
          &Settings::nsys_args,
          [](Settings& settings, std::string_view text) {
            settings.nsys_args.push_back(parse_text(text, 64 << 10));
          }),
  };
}

Options spawn_options() {
  return {
      integer({"nproc-per-node",
               {"--nproc_per_node"},
               "N",
               "Start N ranks of COMMAND, as torchrun would"},
              &Settings::nproc_per_node, 1, 1024),
      integer({"nnodes", {}, "N", "Number of nodes (1)"}, &Settings::nnodes, 1, max_ranks),
      integer({"node-rank", {"--node_rank"}, "K", "Which node this is (0)"}, &Settings::node_rank,
              0, max_ranks - 1),
      words({"master-addr", {"--master_addr"}, "HOST", "Address of rank 0's node (127.0.0.1)"},
            &Settings::master_addr, 255),
      integer(
          {"master-port", {"--master_port"}, "PORT", "Port there (any free; 29500 for many nodes)"},
          &Settings::master_port, 1, 65535),
      integer({"control-port", {}, "PORT", "Port at which the nodes' trainprofs meet"},
              &Settings::control_port, 1, 65535),
  };
}

Options watching_options() {
  static const std::vector<std::string> actions{"report", "kill"};
  Option on_hang = option(
      {"on-hang", {}, "WHAT", "report (default), or kill: then end the job", Shape::text, actions},
      &Settings::kills_on_hang,
      [](std::string_view text) { return parse_choice(text, actions) == 1; });
  on_hang.get = [](const Settings& settings) -> base::Value {
    return actions[settings.kills_on_hang ? 1 : 0];
  };
  return {
      seconds({"hang-timeout", {}, "TIME", "A hang is this long without progress (learned)"},
              &Settings::hang_timeout),
      on_hang,
      words({"prometheus-file", {}, "FILE", "Keep this textfile-collector file up to date"},
            &Settings::prometheus_file, max_path_bytes),
  };
}

Option rank_order_option() {
  Option order = option({"rank-order",
                         {},
                         "ORDER",
                         "tp-cp-ep-dp-pp (default) or tp-cp-ep-pp-dp",
                         Shape::text,
                         rank_order_names()},
                        &Settings::is_pp_before_dp, [](std::string_view text) {
                          return parse_choice(text, rank_order_names()) == 1;
                        });
  // Unset unless given, so that the job's own order can count.
  order.get = [](const Settings& settings) {
    return settings.origins.contains("rank_order")
               ? base::Value(rank_order_names()[settings.is_pp_before_dp ? 1 : 0])
               : base::Value{};
  };
  return order;
}

std::string parse_dtype(std::string_view text) {
  const auto plain = model::plain_dtype(text);
  if (!plain) refuse_value(text, "fp32, tf32, fp16, bf16, fp8 or fp4");
  return *plain;
}

Option count(Option described, std::optional<std::int64_t> Settings::*field) {
  return option(std::move(described), field, parse_count);
}

}  // namespace

std::string Option::key() const {
  std::string result = name;
  std::ranges::replace(result, '-', '_');
  return result;
}

const std::vector<Option>& run_options() {
  static const Options options = [] {
    Options all;
    const auto add = [&](const char* group, Options some) {
      for (Option& each : some) all.emplace_back(std::move(each)).group = group;
    };
    add("The run", run_folder_options());
    add("When to capture", window_options());
    add("Who captures", rank_options());
    add("What to capture", detail_options());
    add(layout_group, layout_options());
    add(model_group, model_options());
    add("Watching", watching_options());
    add("Nodes and ranks", spawn_options());
    return all;
  }();
  return options;
}

const Option* find_option(std::string_view key) {
  const auto found = std::ranges::find(run_options(), key, &Option::key);
  return found == run_options().end() ? nullptr : &*found;
}

std::string origin_of(const Settings& settings, const std::string& key) {
  const auto found = settings.origins.find(key);
  return found != settings.origins.end() ? found->second : "--" + find_option(key)->name;
}

base::NamedValues named_values(const Settings& settings) {
  std::vector<std::string> names;
  names.reserve(settings.env.size());
  for (const auto& [name, value] : settings.env) names.push_back(name);
  base::NamedValues values{{"env", names}, {"working_dir", to_value(settings.working_dir)}};
  Settings stored = settings;
  stored.nsys_args = without_variables(settings.nsys_args);
  for (const Option& each : run_options()) {
    if (each.name != "dry-run") values.emplace_back(each.key(), each.get(stored));
  }
  return values;
}

std::vector<Option> layout_options() {
  return {
      integer({"tp", {}, "N", "Tensor-parallel size"}, &Settings::tp, 1, max_ranks),
      integer({"pp", {}, "N", "Pipeline-parallel size"}, &Settings::pp, 1, max_ranks),
      integer({"cp", {}, "N", "Context-parallel size"}, &Settings::cp, 1, max_ranks),
      integer({"ep", {}, "N", "Expert-parallel size"}, &Settings::ep, 1, max_ranks),
      integer({"etp", {}, "N", "Tensor-parallel size of the experts (as --tp)"}, &Settings::etp, 1,
              max_ranks),
      integer({"dp", {}, "N", "Data-parallel size (the ranks that are left)"}, &Settings::dp, 1,
              max_ranks),
      integer({"vpp", {}, "N", "Virtual stages on each pipeline rank"}, &Settings::vpp, 1,
              model::max_virtual_stages),
      rank_order_option(),
      option({"modules",
              {"--module"},
              "MODULE",
              "One module, as \"vision ranks=0-3 tp=2\"; may be repeated",
              Shape::repeated},
             &Settings::modules, add_module),
      words({"language-model", {}, "NAME", "Which of the modules is the language model"},
            &Settings::language_model, max_module_name_bytes),
  };
}

std::vector<Option> model_options() {
  constexpr int max_size = 1 << 30;
  return {
      words({"device", {}, "NAME", "The accelerator, as its driver names it"}, &Settings::device,
            256),
      option({"peak-tflops", {}, "N", "Dense peak of one device, in place of the table's"},
             &Settings::peak_tflops, parse_tflops),
      option({"dtype",
              {},
              "TYPE",
              "Precision of the matrix products: fp32, tf32, fp16, bf16, fp8, fp4"},
             &Settings::dtype, parse_dtype),
      count({"params", {}, "N", "Parameters of the whole model, such as 8B or 8e9"},
            &Settings::params),
      count({"active-params", {}, "N", "Parameters that a token meets in a mixture of experts"},
            &Settings::active_params),
      integer({"layers", {}, "N", "Layers, for the attention term"}, &Settings::layers, 1,
              max_size),
      integer({"heads", {}, "N", "Query heads, for the attention term"}, &Settings::heads, 1,
              max_size),
      integer({"head-size", {}, "N", "Width of one head, for the attention term"},
              &Settings::head_size, 1, max_size),
      integer({"seq-len", {}, "N", "Sequence length, for the attention term"}, &Settings::seq_len,
              1, max_size),
      option({"remat", {}, "", "Activations are recomputed: give HFU beside MFU", Shape::boolean},
             &Settings::remat, parse_switch),
      count({"tokens-per-step", {}, "N", "Tokens in one step of the whole job"},
            &Settings::tokens_per_step),
      option(
          {"flops-per-step", {}, "N", "FLOPs in one step of the whole job; replaces the formula"},
          &Settings::flops_per_step, parse_amount),
  };
}

}  // namespace trainprof::config
