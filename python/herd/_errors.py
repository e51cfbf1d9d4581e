"""The exceptions that Herd raises."""


class HerdError(Exception):
    """Herd could not do what was asked."""


class InvalidError(HerdError, ValueError):
    """What was asked is wrong in itself, whatever the cluster holds."""


class NotFoundError(HerdError, LookupError):
    """There is no such job, model or tag."""


class JobFailedError(HerdError):
    """A job has failed. If a policy was at fault, the message has its traceback."""
