"""scikit-learn adapters: the only package that imports scikit-learn.

Each class derives from its scikit-learn namesake, so that `isinstance` checks, tags and defaults carry over, and
replaces every method that fits or searches. Ordinary arrays skip scikit-learn's validation, which costs more than a
small search; anything unusual goes through it, and so gets the errors that scikit-learn's users know.
"""
