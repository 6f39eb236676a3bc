"""The one error that the command line prints as a single line."""


class UserError(Exception):
    """A fault that the user can mend: a broken file, a missing permission. The message names the cause."""
