#include "base/out_of_memory.hpp"
#include "cli/commands.hpp"
#include "launch/witness.hpp"

int main(int argc, char** argv) {
  trainprof::base::explain_failed_allocations();
  if (argc == 1 && argv[0] == trainprof::launch::witness_name) {
    return trainprof::launch::serve_as_witness();
  }
  return trainprof::cli::run_program({argv, argv + argc});
}
