"""The `knearest` command, one file a subcommand.

`--help` must not wait for Polars, Numba or Rich, so `main`, `options`, `terminal` and the commands import them, and
the modules that need them, only inside their functions.
"""
