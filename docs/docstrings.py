"""An extension for mkdocstrings that rewrites what Markdown would misread in a docstring."""

import re
from typing import Any

import griffe

_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)  # would be a quotation
_TERM = re.compile(r"^(\w+)\n {4}", re.MULTILINE)  # above its indented definition, into which it would run


class AsMarkdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = _TERM.sub(r"\n**\1:** ", obj.docstring.value) if obj.is_module else obj.docstring.value
            obj.docstring.value = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", text)
