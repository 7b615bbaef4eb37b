"""The one exception that stands for a mistake the user can fix."""


class UserError(Exception):
    """A problem with the user's files or flags. The message names the file, the cause and what to do.

    Commands print it without a traceback. It is an ordinary exception, so a server that hosts a bundle survives it.
    """
