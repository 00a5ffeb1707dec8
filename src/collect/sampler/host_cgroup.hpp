// The limits that a process's cgroups set it, in v1, v2 or a mix. An ancestor's limit binds too.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/host_readings.hpp"

namespace trainprof::sampler {

class Cgroups {
 public:
  Cgroups() = default;
  // Takes the text of the process's /proc/PID/cgroup, and of the reader's own mountinfo.
  Cgroups(std::string_view membership, std::string_view mounts);

  // Sets the gauges from `quota_millicores` on, where there is such a limit. The kills can still be
  // read when the process is gone.
  void read(model::HostReading& reading) const;

 private:
  struct Hierarchy {
    std::vector<std::string> folders;  // the process's own, then its ancestors that are mounted
    bool is_v2 = false;
  };

  static Hierarchy find(std::string_view controller, std::string_view membership,
                        std::string_view mounts);
  void read_quota(model::HostReading& reading) const;
  void read_memory(model::HostReading& reading) const;

  Hierarchy cpu_;
  Hierarchy memory_;
};

}  // namespace trainprof::sampler
