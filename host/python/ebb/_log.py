"""How much a session logs. `src/log.rs` passes the events to the loggers "ebb" and "ebb.onnxruntime".

`logging` is imported only when it is needed, as that takes a fifth of this package's time to import.
"""

import sys

# The runtime's severities are `logging`'s levels: 0 is DEBUG, 1 is INFO, and so on.
_WARNING = 2


def _level_of(severity: int) -> int:
    if not 0 <= severity <= 4:
        raise RuntimeError(f"a log severity is from 0 (verbose) to 4 (fatal), and not {severity}")
    return 10 * (severity + 1)


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the logger "ebb"."""
    import logging

    logging.getLogger("ebb").setLevel(_level_of(severity))


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, as in the runtime's release builds."""


def level_for(severity: int) -> int:
    """For a new session. The root's level does not count, as the runtime has hundreds of lines at INFO."""
    if severity >= 0:
        return _level_of(severity)
    logging = sys.modules.get("logging")
    return (logging and logging.getLogger("ebb").level) or _level_of(_WARNING)
