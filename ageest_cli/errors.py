"""The failures a user can cause. Each message names the file, the cause and the next step."""


class UserError(Exception):
    """An expected failure: one sentence on standard error, and no traceback."""

    exit_code = 1


class UsageError(UserError):
    """Options that make no sense, alone or together."""

    exit_code = 2


class UnreadablePhotoError(UserError):
    """A photo that can't be decoded. In a batch it becomes a row, and the run goes on."""


class PhotoTooLargeError(UnreadablePhotoError):
    """A photo past the limit on pixels."""
