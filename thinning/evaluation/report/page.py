"""Fill the page's template. Everything from the user's file is escaped, and the pictures are embedded."""

import base64
import io
from importlib import metadata

import jinja2
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from thinning.evaluation.comparison.scores import ALL, pooled_unit
from thinning.evaluation.comparison.table import ASKED
from thinning.evaluation.comparison.verdict import SCORES, at_asked, needs, verdict
from thinning.evaluation.plots import figures
from thinning.evaluation.plots.panels import Panels
from thinning.evaluation.plots.scene import Scene

_DOTS_PER_INCH = 125


def render(table: pd.DataFrame, kept: xr.Dataset, observations: xr.Dataset, splits: int) -> str:
    """The page for a table from `compare`, with maps of `kept`, which is all of `observations` thinned."""
    scene = Scene(kept, observations)
    panels, unit = Panels(scene), pooled_unit(observations)[0]
    rows = {"maps": [figures.overviews, figures.close_ups], "errors": [figures.error_overview, figures.diagnosis]}
    pictures = {key: figures.stack(panels, parts) for key, parts in rows.items()}
    pictures["curves"] = figures.error_curves(table, unit)
    asked = table[table.budget == ASKED]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["figure"] = figure_text
    return environment.get_template("page.html").render(
        name=observations.attrs.get("source_file", "Observations"),
        splits=splits,
        about=observations.attrs,
        observed=len(scene.observed["lat"]),
        variables=scene.names,
        unit=unit,
        verdict=verdict(table),
        methods=at_asked(table),
        needs=needs(table),
        sections=[
            {"score": score, "against": against, "title": title, "rows": rows}
            for against in ("observations", "truth")
            for score, title in SCORES.items()
            if len(rows := asked[(asked.score == score) & (asked.against == against)])
        ],
        pooled=ALL,
        pictures={key: _embedded(figure) for key, figure in pictures.items()},
        notes=str(kept.attrs["notes"]).splitlines(),
        settings=scene.settings.model_dump_json(exclude_defaults=True),
        version=metadata.version("tsvr"),
    )


def text_table(table: pd.DataFrame) -> str:
    """The page's first table, for a terminal."""
    asked = at_asked(table)
    columns = {
        "points": asked["count"].map("{:,.0f}".format),
        "withheld RMSE": asked.rmse.map(figure_text),
        "own RMSE": at_asked(table, "own").rmse.map(figure_text),
        "kept to match": pd.Series(needs(table), asked.index, object).fillna(f"{asked.kept.iloc[0]:.1%}").map(str),
        "spacing km": asked.spacing_km.map(figure_text),
        "gap km": asked.gap_km.map(figure_text),
        "seconds": asked.seconds.map("{:.3f}".format),
    }
    return pd.DataFrame(columns).to_string(index_names=False, col_space=9)


def figure_text(number: float) -> str:
    """Three significant digits, without an exponent unless the number is very small or very large."""
    if not np.isfinite(number):
        return "-"
    return f"{number:,.0f}" if 100 <= abs(number) < 1e7 else f"{number:#.3g}"


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=_DOTS_PER_INCH)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
