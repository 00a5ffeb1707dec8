// Counts the rank's calls to other ranks, and shows which one a thread waits for. The wrappers are
// built-in functions, as PyTorch's own are: they add no frame, and torch.compile sees no
// difference.
#pragma once

#include "module.hpp"

namespace trainprof::python {

// DDP reduces its buckets from C++. They count as one call, which begins when the backward pass has
// nothing left but to wait. `state` is a trainprof_call_state.
void await_gradients();
void end_gradients(int state);

bool add_call_watch(PyObject* module);

}  // namespace trainprof::python
