"""The `knearest` command. A subcommand's file has its arguments, its help and its steps.

`--help` must not wait for Polars, Numba or Rich, so `main`, `options`, `terminal` and the subcommands import them only
inside their functions. The other modules, which shape the results, are imported there too.
"""
