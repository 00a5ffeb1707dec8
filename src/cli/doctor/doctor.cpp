#include "doctor/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/files.hpp"
#include "base/lines.hpp"
#include "base/text.hpp"
#include "base/variables.hpp"
#include "doctor/checks.hpp"
#include "report/json_writer.hpp"

namespace trainprof::doctor {
namespace {

// Starting eight idle GPUs, or importing PyTorch from a network file system, can take half of this.
constexpr std::int64_t default_limit_seconds = 60;
constexpr std::int64_t max_limit_seconds = 3600;

std::chrono::seconds time_limit() {
  const std::string text = base::variable_or("TRAINPROF_DOCTOR_TIMEOUT");
  if (text.empty()) return std::chrono::seconds(default_limit_seconds);
  const std::int64_t seconds = base::parse_whole_number(text).value_or(0);
  if (seconds < 1 || seconds > max_limit_seconds) {
    throw base::Error("TRAINPROF_DOCTOR_TIMEOUT is \"{}\"; give whole seconds, from 1 to {}",
                      base::printable(text), max_limit_seconds);
  }
  return std::chrono::seconds(seconds);
}

// The folder outlives the check, so that it is removed even after a hang.
Check try_python(std::chrono::seconds limit) {
  std::optional<base::ScratchFolder> scratch;
  try {
    scratch.emplace("trainprof-doctor", "/tmp");  // TMPDIR can be too long for a socket
  } catch (const base::Error&) {
    return {Status::warning, "not tried: cannot make a folder in /tmp", "Make /tmp writable."};
  }
  return run_isolated([&] { return check_python(scratch->path()); }, limit,
                      "See whether python3 can import torch. If that is only slow, raise "
                      "TRAINPROF_DOCTOR_TIMEOUT.");
}

constexpr std::size_t indent = 20;

// Puts the text in the last column, of which `row` is the start. A path is never broken.
std::string wrap_last_column(std::string row, const std::string& text) {
  std::string rows;
  for (const std::string& paragraph : base::split_lines(text)) {
    for (const std::string& line :
         base::wrapped_lines(base::printable(paragraph), base::screen_columns - indent, true))
      rows += fmt::format("{:<{}}{}\n", std::exchange(row, ""), indent, line);
  }
  return rows;
}

}  // namespace

std::vector<NamedCheck> check_machine() {
  const std::chrono::seconds limit = time_limit();
  const std::string gpu_advice =
      "The driver or a GPU is at fault; see what nvidia-smi and dmesg say.";
  const Check driver = run_isolated(check_driver, limit, gpu_advice);
  const bool has_gpu = driver.facts.contains("gpus");
  const Check python = try_python(limit);
  const std::string loaded = python.facts.contains("cupti") ? python.facts.at("cupti") : "";
  return {
      {run_isolated(check_installation, limit, "Install trainprof again."), "trainprof"},
      {driver, "driver"},
      {run_isolated([&] { return check_cupti(driver, loaded); }, limit,
                    "Set TRAINPROF_CUPTI to a libcupti that suits the driver."),
       "cupti"},
      {run_isolated([&] { return check_nvml(has_gpu); }, limit, gpu_advice), "nvml"},
      {check_other_tools(), "injection"},
      {run_isolated(check_nsys, limit, "Install NVIDIA Nsight Systems again."), "nsys"},
      {python, "python"},
      {run_isolated(check_stacks, limit, container_ptrace_advice), "stacks"},
      {run_isolated(check_space, limit, "Give trainprof run another folder with -o."), "space"},
      {run_isolated(check_runtime_folder, limit, ""), "runtime"},
  };
}

std::size_t count_with(Status status, const std::vector<NamedCheck>& checks) {
  return std::ranges::count(checks, status, &Check::status);
}

std::string terminal_text(const std::vector<NamedCheck>& checks) {
  std::string text;
  for (const NamedCheck& check : checks) {
    text += wrap_last_column(fmt::format("{:<11}{}", check.name, check.status),
                             check.summary + '\n' + check.advice);
  }
  const std::size_t failures = count_with(Status::failed, checks);
  const std::size_t warnings = count_with(Status::warning, checks);
  if (failures + warnings == 0) return text + "\nNothing needs mending.\n";
  return fmt::format("{}\n{}, {}.\n", text, base::counted(failures, "failure"),
                     base::counted(warnings, "warning"));
}

void write_json(std::ostream& out, const std::vector<NamedCheck>& checks) {
  report::JsonWriter json(out);
  json.object([&] {
    json.key("ok").value(count_with(Status::failed, checks) == 0);
    json.key("checks").array(checks, [&](const NamedCheck& check) {
      json.object([&] {
        json.key("name").value(check.name);
        json.key("status").value(check.status);
        json.key("summary").value(check.summary);
        json.key("advice");
        check.advice.empty() ? json.null() : json.value(check.advice);
        json.key("facts").object([&] {
          for (const auto& [key, value] : check.facts) json.key(key).value(value);
        });
      });
    });
  });
  out << '\n';
}

}  // namespace trainprof::doctor
