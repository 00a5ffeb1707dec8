/* Linked statically, so the probe cannot work in it, and must stay out. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <trainprof/trainprof.h>

int main(void) {
  nvtxRangePushA("work");
  nvtxRangePop();
  trainprof_step(0);
  puts("done");
  return 0;
}
