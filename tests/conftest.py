"""Makes every test check what `fixed_kernel` takes on trust. Tests that start a new process run the real one."""

import re

from knearest.compiled import jit


def checked_fixed_kernel(function):
    dispatcher = jit.kernel(function)

    def call(*arguments):
        known = len(dispatcher.overloads)
        result = dispatcher(*arguments)
        if len(dispatcher.overloads) > known:
            forms = {re.sub(r"readonly |(True|False), aligned", "", str(types)) for types in dispatcher.overloads}
            assert len(forms) == 1, f"{function.__name__} is a fixed kernel, but was called with each of {forms}"
        return result

    return call


jit.fixed_kernel = checked_fixed_kernel
