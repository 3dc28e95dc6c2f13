"""The exceptions. Programs catch onnxruntime's, so each of Ebb's own is also those that it stands for."""


class Error(Exception):
    """Any failure of the plugin, the runtime or a model."""


class Fail(Error):
    """The runtime's most general failure."""


class InvalidArgument(Error):
    """An option is wrong, or the name, type or shape of an input or an output."""


class NoSuchFile(Error):
    """The model's file is not there."""


class InvalidProtobuf(Error):
    """Raised only as `InvalidModel`."""


class InvalidGraph(Error):
    """Raised only as `InvalidModel`."""


class NotImplemented(Error):
    """Raised only as `InvalidModel` or `Unsupported`."""


class RuntimeException(Error):
    """Raised only as one of its subclasses."""


class EPFail(Error):
    """Raised only as `Crashed`."""


class InvalidModel(Fail, InvalidProtobuf, InvalidGraph, NotImplemented, InvalidArgument, RuntimeException):
    """The model is empty, corrupt or not accepted by the runtime."""


class RunFailed(Fail, InvalidArgument, RuntimeException):
    """An operator failed on these inputs."""


class OutOfMemory(Fail, RuntimeException, MemoryError):
    """The session's `memory_limit` was reached, or the system refused memory."""


class TimedOut(Fail, TimeoutError):
    """The run took longer than its `timeout`."""


class Cancelled(Fail):
    """The run was stopped by `RunOptions.terminate`, or by a SIGINT after which it cannot be made again."""


class Interrupted(Cancelled):
    """The call was stopped by SIGINT, whose handler raised nothing. A session then makes it again."""


class Crashed(Fail, EPFail):
    """An isolated session's process has died. The next call starts another."""


class RuntimeUnavailable(Fail):
    """The plugin, ONNX Runtime's library or an execution provider cannot be used."""


class Unsupported(NotImplemented, NotImplementedError):
    """Ebb does not have this part of onnxruntime's API, or the runtime is too old for it."""


class Closed(Error, ValueError):
    """The session has been closed."""


class Gone(Fail):
    """The model has been unloaded, or is that of a fork's parent. A session then loads it again, and only
    passes this on if that fails in the same way.
    """


class EngineError(Error):
    """Never raised. Programs import it from onnxruntime, like those below."""


class NoModel(Error):
    """Never raised."""


class ModelLoaded(Error):
    """Never raised."""


class NotFound(Error):
    """Never raised."""


class DeviceReset(Error):
    """Never raised."""


class ModelLoadCanceled(Error):
    """Never raised."""


class ModelRequiresCompilation(Error):
    """Never raised."""
