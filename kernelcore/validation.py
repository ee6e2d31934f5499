"""Wording what pydantic finds wrong with settings."""

from pydantic import ValidationError


def explain(error: ValidationError) -> str:
    """Every fault on one line, each after the name of its setting."""
    faults = []
    for fault in error.errors():
        key = ".".join(map(str, fault["loc"]))
        reason = "unknown setting" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{key}: {reason}" if key else reason)
    return "; ".join(faults)
