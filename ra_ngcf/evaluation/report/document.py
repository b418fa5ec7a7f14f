"""A report as Python hands it over."""

import html
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Report:
    """A notebook shows it inline."""

    html: str = field(repr=False)

    def save(self, path: str | Path) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        """In a frame, so that its style and the notebook's leave each other alone."""
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
