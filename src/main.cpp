#include "cli/commands.hpp"
#include "launch/witness.hpp"

int main(int argc, char** argv) {
  if (argc == 1 && argv[0] == trainprof::launch::witness_name) {
    return trainprof::launch::serve_as_witness();
  }
  return trainprof::cli::run_program({argv, argv + argc});
}
