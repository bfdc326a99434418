"""The one exception that the command line shows without a traceback."""


class UserError(ValueError):
    """A mistake in the user's input. The message names the cause and the remedy."""
