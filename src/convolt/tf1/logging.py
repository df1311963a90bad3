"""`tf.logging`: the standard logger that is named "tensorflow"."""

import logging
from logging import DEBUG, ERROR, FATAL, INFO, WARN

from convolt.compat.refusals import refuse_other_names

__all__ = [
    "DEBUG", "ERROR", "FATAL", "INFO", "WARN", "debug", "error", "fatal", "get_verbosity", "info",
    "log", "set_verbosity", "warn", "warning",
]  # fmt: skip

logger = logging.getLogger("tensorflow")
if not logger.hasHandlers():
    logger.addHandler(_handler := logging.StreamHandler())
    _handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))

debug, info, error = logger.debug, logger.info, logger.error
fatal, log = logger.critical, logger.log
warn = warning = logger.warning
set_verbosity, get_verbosity = logger.setLevel, logger.getEffectiveLevel

__getattr__ = refuse_other_names(__name__)
