"""Logging. Payloads, results, users' error texts and tokens never go into a log."""

import logging
import sys

import structlog
from structlog.typing import Processor

log = structlog.wrap_logger(logging.getLogger("duebell"))
"""Writes through the standard library, so a program that embeds Duebell decides where the lines go."""


def log_to_stderr(level: str) -> None:
    """For Duebell's own commands: readable on a terminal, JSON lines anywhere else."""
    annotate: list[Processor] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    render: list[Processor] = [structlog.stdlib.ProcessorFormatter.remove_processors_meta]
    if sys.stderr.isatty():
        # The default traceback shows local variables, and those hold payloads.
        render.append(structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback))
    else:
        render += [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    structlog.configure(
        processors=[*annotate, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=render, foreign_pre_chain=annotate))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("duebell").setLevel(level.upper())
