"""The settings of a whole run, one module per table of the TOML file."""

from stream.settings.run import Settings

__all__ = ["Settings"]
