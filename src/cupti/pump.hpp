// Moves records from CUPTI to the ring: several times a second on the plug-in's own thread, and on
// the job's thread only when it is leaving or wants CUPTI for itself.
#pragma once

namespace trainprof::cupti {

// Calls `prepare` before the thread does anything. False if there is no thread to be had.
bool start_pump(void (*prepare)());

void flush_before_leaving();
void finish_at_exit();
void hand_over_cupti();

}  // namespace trainprof::cupti
