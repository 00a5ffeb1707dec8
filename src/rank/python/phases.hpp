// Calls Python functions inside the probe's phases. A phase begins and ends within one C call, so
// no exception, not even KeyboardInterrupt, can unbalance it. Blocks that the job marks itself are
// the exception: they begin and end in separate calls, and steps may end inside them.
#pragma once

#include <cstdint>

#include "module.hpp"

namespace trainprof::python {

// As for trainprof_api::wait_begin.
struct WaitSite {
  std::uint32_t number;
  bool holds_host;
};

class PhaseCall {
 public:
  // If it is false, Python has raised, and there is no `end`.
  bool begin(const trainprof_api& api, int phase, PyObject* args = nullptr,
             WaitSite site = {0, true}, PyObject* kwargs = nullptr);
  // Takes the call's result, and returns it, or null. With an `optimizer_id` it ends an update.
  PyObject* end(PyObject* result, std::uint64_t optimizer_id = 0) const;

 private:
  const trainprof_api* api_;
  int phase_;
  PyObject* args_;
  bool is_outermost_;
  bool was_waiting_;
  bool was_in_forward_;
};

PyObject* call_as_wait(const trainprof_api& api, WaitSite site, const auto& call) {
  if (site.holds_host) {
    PhaseCall phase;
    return phase.begin(api, TRAINPROF_COMM_WAIT, nullptr, site) ? phase.end(call()) : nullptr;
  }
  const bool has_begun = api.queued_wait_begin(site.number) != 0;
  PyObject* const result = call();
  if (has_begun) api.queued_wait_end();
  return result;
}

// Whether the thread is in no hooked call, and in no side phase that the job has marked.
bool is_outermost();

bool add_phases(PyObject* module);

}  // namespace trainprof::python
