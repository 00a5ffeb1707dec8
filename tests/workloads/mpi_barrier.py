"""Meets the other ranks through Open MPI's own library, and prints how many there are."""

import ctypes
import ctypes.util

mpi = ctypes.CDLL(ctypes.util.find_library("mpi"), ctypes.RTLD_GLOBAL)
world = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
size = ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_size(world, ctypes.byref(size))
mpi.MPI_Barrier(world)
mpi.MPI_Finalize()
print(size.value)
