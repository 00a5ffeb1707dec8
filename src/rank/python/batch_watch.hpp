// Follows each thread's outermost batches and passes, to find what no single call shows: validation
// and decoding in a job that trains, and the steps of a job that applies no optimizer. Runs with
// the GIL.
#pragma once

#include "module.hpp"

namespace trainprof::python {

// Around a hooked call that is inside no other. The arguments may be null, and `result` is null if
// the call raised. If the first is false, Python has raised.
bool before_outermost_call(int phase, PyObject* args, PyObject* kwargs);
void after_outermost_call(int phase, PyObject* args, PyObject* result);

// Ends the step of a batch that no other has followed, and a validation that nothing has.
void end_last_batch();

bool add_batch_watch(PyObject* module);

}  // namespace trainprof::python
