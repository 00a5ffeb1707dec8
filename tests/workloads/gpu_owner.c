/* A rank that says it uses the GPU of argv[1 + RANK], makes a step, and lives until the file "go"
 * exists. It fails if "fail" does too. */
#include <stdlib.h>
#include <trainprof/trainprof.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const char* rank = getenv("RANK");
  const long own = 1 + (rank ? strtol(rank, NULL, 10) : 0);
  if (own < argc && trainprof_probe) trainprof_probe->fact("gpu.uuid", argv[own]);
  trainprof_step(0);
  while (access("go", F_OK) != 0) usleep(5000);
  return access("fail", F_OK) == 0 ? 7 : 0;
}
