"""The errors by which input is refused. Any other `ValueError` or `TypeError` is a bug of ours."""


class InputError(ValueError):
    """A table, file or option that cannot be used. The message names the cause."""


class InputTypeError(TypeError):
    """An argument, or a column, of the wrong kind."""
