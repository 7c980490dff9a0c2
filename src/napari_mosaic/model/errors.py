"""The one error that users see."""


class MosaicError(ValueError):
    """A refusal of a user's input. The message names the cause, and the file if there is one.

    Examples
    --------
    >>> try:
    ...     square_tiling((256, 256), 0)
    ... except MosaicError as error:
    ...     print(isinstance(error, ValueError))
    True
    """


def refusal(source: str, cause: str) -> MosaicError:
    """The error for `cause`, led by the file's name where there is one."""
    return MosaicError(f"{source}: {cause}" if source else cause[:1].upper() + cause[1:])
