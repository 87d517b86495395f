"""The errors that users can put right."""


class NsssError(Exception):
    """Its message names the file or option, the cause and the cure."""
