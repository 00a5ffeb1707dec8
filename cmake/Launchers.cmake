# Under a launcher's name, the program stands in front of that launcher on a job's PATH. Each link
# has a folder of its own, so that a job finds only the launchers that the machine has.
foreach(name srun mpirun mpiexec)
  file(MAKE_DIRECTORY ${TRAINPROF_LIB_DIR}/launchers/${name})
  file(CREATE_LINK ../../../../bin/trainprof ${TRAINPROF_LIB_DIR}/launchers/${name}/${name} SYMBOLIC)
endforeach()
