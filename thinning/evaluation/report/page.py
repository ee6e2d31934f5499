"""Fill the page's template. Everything from the user's file is escaped, and the pictures are embedded."""

import base64
import io
from importlib import metadata

import jinja2
import numpy as np
from matplotlib.figure import Figure

from thinning.evaluation.comparison.sample import LARGE
from thinning.evaluation.comparison.scores import ALL, pooled_unit
from thinning.evaluation.comparison.table import ASKED
from thinning.evaluation.plots import figures
from thinning.evaluation.plots.charts import error_curves
from thinning.evaluation.plots.panels import Panels
from thinning.evaluation.plots.scene import Scene
from thinning.evaluation.report.findings import Findings
from thinning.observations import DIMENSION

_DOTS_PER_INCH = 125
_TITLES = {
    "assimilated": "Analysis of departures from the background",
    "withheld": "Kriging of full values",
    "noisy": "The same kriging, trusting each value less",
    "own": "Each method's own reconstruction",
}


def render(findings: Findings) -> str:
    """The findings as one page of HTML."""
    scene = Scene(findings.kept, findings.observations)
    panels = Panels(scene)
    unit = pooled_unit(findings.observations).name
    pictures = {
        "curves": error_curves(findings.table, unit),
        "maps": figures.stack(panels, figures.before_and_after(scene)),
        "errors": figures.stack(panels, [figures.error_overview, figures.diagnosis]),
    }
    asked = findings.table[findings.table.budget == ASKED]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["figure"] = figure_text
    return environment.get_template("page.html").render(
        findings=findings,
        about=findings.observations.attrs,
        observed=scene.observed.sizes[DIMENSION],
        kept=findings.kept.sizes[DIMENSION],
        variables=scene.names,
        unit=unit,
        sections=[
            {"score": score, "against": against, "title": title, "rows": rows}
            for against in ("observations", "truth")
            for score, title in _TITLES.items()
            if len(rows := asked[(asked.score == score) & (asked.against == against)])
        ],
        pooled=ALL,
        large=LARGE,
        pictures={key: _embedded(figure) for key, figure in pictures.items()},
        notes=str(findings.kept.attrs["notes"]).splitlines(),
        settings=scene.settings.model_dump_json(exclude_defaults=True),
        version=metadata.version("tsvr"),
    )


def figure_text(number: float) -> str:
    """Three significant digits, without an exponent unless the number is very small or very large."""
    if not np.isfinite(number):
        return "-"
    return f"{number:,.0f}" if 100 <= abs(number) < 1e7 else f"{number:#.3g}"


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=_DOTS_PER_INCH)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
