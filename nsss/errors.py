"""The errors that users can put right."""


class NsssError(Exception):
    """A problem with the input or the machine. The message names the file or option, the cause and the cure."""
