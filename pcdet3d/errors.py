"""The two ways in which the package complains about what it was given."""


class InputError(ValueError):
    """A fault in a file or a setting. The command line shows its message without a traceback."""


class InputWarning(UserWarning):
    """A fault in a file that reading could work around."""
