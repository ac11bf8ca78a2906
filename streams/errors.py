"""The two kinds of error that are the user's to fix."""


class UserError(Exception):
    """A wrong setting, file or environment. The command line prints the message alone and exits.

    >>> Sieve().learn({"e1": "fraud"})
    Traceback (most recent call last):
    labelsieve.streams.errors.UserError: 1 of 1 labels were refused, such as that of 'e1': no request ...
    """


class BadMessageError(Exception):
    """One message cannot be used. It goes to the rejected topic and the stream goes on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        """One of a fixed set of words, because it labels a metric."""
        self.detail = detail
        """May quote the message, so it is never logged."""
