"""What a session raises. Building a graph raises Python's own errors."""

from convolt.compat.refusals import refuse_other_names


class OpError(Exception):
    def __init__(self, node_def: object, op: object, message: str) -> None:
        super().__init__(node_def, op, message)
        self.node_def, self.op, self.message = node_def, op, message

    def __str__(self) -> str:
        return self.message


class AlreadyExistsError(OpError):
    pass


class DataLossError(OpError):
    pass


class FailedPreconditionError(OpError):
    pass


class InvalidArgumentError(OpError):
    pass


class NotFoundError(OpError):
    pass


class OutOfRangeError(OpError):
    pass


class ResourceExhaustedError(OpError):
    pass


class UnimplementedError(OpError):
    pass


__getattr__ = refuse_other_names(__name__)
