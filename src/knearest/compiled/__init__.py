"""How kernels are compiled, cached and run on threads, and the vector operations that they are written in."""
