#include "sampler/host_cgroup.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "sampler/host_text.hpp"

namespace trainprof::sampler {
namespace {

constexpr std::int64_t no_memory_limit = std::int64_t{1} << 60;  // v1 gives nearly 2^63 for none

bool lists_controller(std::string_view list, std::string_view controller) {
  while (!list.empty()) {
    if (take_until(list, ',') == controller) return true;
  }
  return false;
}

// mountinfo writes a blank as \040.
std::string unescaped_mount_path(std::string_view text) {
  std::string path;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\\' || at + 3 >= text.size()) {
      path += text[at];
      continue;
    }
    path +=
        static_cast<char>((text[at + 1] & 3) << 6 | (text[at + 2] & 7) << 3 | (text[at + 3] & 7));
    at += 3;
  }
  return path;
}

// From `path` up to the cgroup that is mounted. Empty if that is not above it.
std::vector<std::string> folders_under_mount(std::string_view mount, std::string_view path) {
  for (int field = 0; field < 3; ++field) take_until(mount, ' ');
  std::string root = unescaped_mount_path(take_until(mount, ' '));
  const std::string place = unescaped_mount_path(take_until(mount, ' '));
  if (!root.ends_with('/')) root += '/';
  std::string below = std::string(path) + (path.ends_with('/') ? "" : "/");
  if (!below.starts_with(root)) return {};
  below.erase(0, root.size() - 1);
  if (below.starts_with("/../")) return {};  // outside the reader's cgroup namespace
  std::vector<std::string> folders{place + below};
  while (below.size() > 1) {
    below.resize(below.rfind('/', below.size() - 2) + 1);
    folders.push_back(place + below);
  }
  return folders;
}

std::optional<std::int64_t> millicores_in(const std::string& folder, bool is_v2) {
  const std::string text = host_text(folder + (is_v2 ? "cpu.max" : "cpu.cfs_quota_us"));
  const std::optional<std::int64_t> quota = leading_number(text);
  if (!quota) return std::nullopt;
  const std::optional<std::int64_t> period = leading_number(
      is_v2 ? text.substr(text.find(' ') + 1) : host_text(folder + "cpu.cfs_period_us"));
  return period > 0 && *quota < INT64_MAX / 1000 ? std::optional(*quota * 1000 / *period)
                                                 : std::nullopt;
}

// The kernel takes the page cache back before it kills.
std::optional<std::int64_t> bytes_used_in(const std::string& folder, bool is_v2) {
  const std::optional<std::int64_t> used =
      leading_number(host_text(folder + (is_v2 ? "memory.current" : "memory.usage_in_bytes")));
  const std::string stat = host_text(folder + "memory.stat");
  const auto active = number_named(stat, is_v2 ? "active_file" : "total_active_file");
  const auto inactive = number_named(stat, is_v2 ? "inactive_file" : "total_inactive_file");
  if (!used || !active || !inactive) return std::nullopt;
  return std::max<std::int64_t>(0, *used - *active - *inactive);
}

}  // namespace

Cgroups::Cgroups(std::string_view membership, std::string_view mounts)
    : cpu_(find("cpu", membership, mounts)), memory_(find("memory", membership, mounts)) {}

Cgroups::Hierarchy Cgroups::find(std::string_view controller, std::string_view membership,
                                 std::string_view mounts) {
  Hierarchy found{.is_v2 = true};
  std::string_view path;
  // A controller is in v2 unless a hierarchy of v1 has it.
  while (!membership.empty() && found.is_v2) {
    std::string_view line = take_until(membership, '\n');
    take_until(line, ':');
    const std::string_view controllers = take_until(line, ':');
    found.is_v2 = !lists_controller(controllers, controller);
    if (controllers.empty() || !found.is_v2) path = line;
  }
  while (!mounts.empty() && !path.empty()) {
    const std::string_view mount = take_until(mounts, '\n');
    const bool is_its = found.is_v2
                            ? mount.find(" - cgroup2 ") != std::string_view::npos
                            : mount.find(" - cgroup ") != std::string_view::npos &&
                                  lists_controller(mount.substr(mount.rfind(' ') + 1), controller);
    if (!is_its) continue;
    std::vector<std::string> folders = folders_under_mount(mount, path);
    if (folders.size() > found.folders.size()) found.folders = std::move(folders);
  }
  return found;
}

void Cgroups::read(model::HostReading& reading) const {
  read_quota(reading);
  read_memory(reading);
}

void Cgroups::read_quota(model::HostReading& reading) const {
  using enum model::HostGauge;
  for (const std::string& folder : cpu_.folders) {
    const std::optional<std::int64_t> millicores = millicores_in(folder, cpu_.is_v2);
    if (!millicores) continue;
    reading[quota_millicores] =
        std::min(*millicores, reading[quota_millicores].value_or(INT64_MAX));
    // A larger quota that more processes share may be the one that runs out.
    const auto time = number_named(host_text(folder + "cpu.stat"),
                                   cpu_.is_v2 ? "throttled_usec" : "throttled_time");
    if (!time) continue;
    reading[throttled_ms] =
        reading[throttled_ms].value_or(0) + *time / (cpu_.is_v2 ? 1000 : base::ns_per_ms);
  }
}

void Cgroups::read_memory(model::HostReading& reading) const {
  using enum model::HostGauge;
  std::int64_t least_room = INT64_MAX;
  for (const std::string& folder : memory_.folders) {
    // In v2, a cgroup without the controller is counted in its nearest ancestor that has it.
    if (!reading[oom_kills]) {
      reading[oom_kills] = number_named(
          host_text(folder + (memory_.is_v2 ? "memory.events" : "memory.oom_control")), "oom_kill");
    }
    const std::optional<std::int64_t> limit = leading_number(
        host_text(folder + (memory_.is_v2 ? "memory.max" : "memory.limit_in_bytes")));
    if (!limit || *limit >= no_memory_limit) continue;
    const std::optional<std::int64_t> used = bytes_used_in(folder, memory_.is_v2);
    if (*limit - used.value_or(0) > least_room) continue;
    least_room = *limit - used.value_or(0);
    reading[memory_limit_kib] = *limit / 1024;
    reading[memory_used_kib] = used ? std::optional(*used / 1024) : std::nullopt;
    reading[memory_cgroup_id] = id_of(folder);
  }
}

}  // namespace trainprof::sampler
