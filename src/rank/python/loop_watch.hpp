// Gathers the facts of the training loop, on the thread that trains. Every call of a loader is
// timed here. Python is called only in the steps that it asks for, so the others run none of it.
// All of this runs with the GIL.
#pragma once

#include "module.hpp"

namespace trainprof::python {

// For each phase that the training thread begins outside all others.
void count_outer_phase(int phase);

// DDP's reducer is to exchange gradients in the next backward pass.
void note_prepared_reducer(const PyObject* reducer);

struct HookedCall {
  int phase;
  PyObject* function;
  PyObject* args;
  PyObject* kwargs;
  bool is_in_side_phase;
};

// Makes the call, whose phase has begun.
PyObject* call_in_loop(const trainprof_api& api, const HookedCall& call);

bool add_loop_watch(PyObject* module);

}  // namespace trainprof::python
