"""A fitted model, and its file: JSON with a format version, checked on the way in because compiled code trusts it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from identification.data.records import Lags
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.limits import Limits
from identification.narx.search.choice import Member
from identification.narx.settings import Settings, kernel_from
from kernelcore.errors import DataError
from kernelcore.kernels.composite import tables_of

FORMAT, VERSION = "tsvr-narx", 1


@dataclass(frozen=True)
class Model:
    """The arrays have an entry for the output and then one for each input. The members work on scaled signals."""

    lags: Lags
    centres: np.ndarray
    scales: np.ndarray
    ranges: np.ndarray  # the least and the greatest training values
    members: list[Member]
    pairs: int  # how many it was fitted on
    cross_validation_rmse: float | None
    input_names: list[str] | None
    output_name: str | None
    time_step: float | None  # between the training samples, if it was given

    @property
    def signal_names(self) -> list[str]:
        inputs = len(self.lags.u)
        plain = ["u"] if inputs == 1 else [f"u{number + 1}" for number in range(inputs)]
        return [self.output_name or "y", *(self.input_names or plain)]


def dumps(settings: Settings, model: Model) -> str:
    limits = model.members[0].function.limits
    document = {
        "format": FORMAT,
        "version": VERSION,
        "settings": settings.model_dump(exclude_defaults=True),
        "output_name": model.output_name,
        "input_names": model.input_names,
        "time_step": model.time_step,
        "y_lags": model.lags.y,
        "u_lags": model.lags.u,
        "centres": model.centres,
        "scales": model.scales,
        "ranges": model.ranges,
        "pairs": model.pairs,
        "cross_validation_rmse": model.cross_validation_rmse,
        "bounds": [limits.centre, limits.reach],
        "saturation": [level if np.isfinite(level) else None for level in limits.saturation],
        "members": [
            {
                "share": share,
                "description": description,
                "kernel": asdict(function.kernel),
                "support_vectors": function.centres,
                "weights": function.weights,
                "slopes": function.slopes,
                "bias": function.bias,
            }
            for share, description, function in model.members
        ],
    }
    return json.dumps(document, indent=1, allow_nan=False, default=lambda array: array.tolist()) + "\n"


def load(path: Path) -> tuple[Settings, Model]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved NARX model")
    if document.get("version") != VERSION:
        raise DataError(f"{path} has format version {document.get('version')}, but this reads {VERSION}; upgrade tsvr")
    try:
        return Settings(**document["settings"]), _model(document)
    except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({type(error).__name__}: {str(error).splitlines()[0]})") from None


def _numbers(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, dtype=np.float64).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("a number is missing")
    return array


def _model(document: dict[str, Any]) -> Model:
    inputs = len(document["u_lags"])
    lags = Settings(y_lags=tuple(document["y_lags"]), u_lags=document["u_lags"]).lags(inputs)
    if [list(own) for own in (lags.y, *lags.u)] != [document["y_lags"], *document["u_lags"]]:
        raise ValueError("its lags are out of order")
    low, high = document["saturation"]
    saturation = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    centre, reach = _numbers(document["bounds"], 2).tolist()
    if not (lags.terms and reach > 0 and saturation[0] < saturation[1]):
        raise ValueError("its lags or limits are impossible")
    members = [_member(entry, len(lags.terms), Limits(centre, reach, saturation)) for entry in document["members"]]
    centres, scales = _numbers([document["centres"], document["scales"]], 2, inputs + 1)
    names, output, error = document["input_names"], document["output_name"], document["cross_validation_rmse"]
    if not members or min(scales.min(), *(member.share for member in members)) <= 0 or len(names or lags.u) != inputs:
        raise ValueError("its members, scales or names are impossible")
    ranges = _numbers(document["ranges"], 2, inputs + 1)
    names, output = names and list(map(str, names)), output and str(output)
    error, step = (
        None if number is None else abs(_numbers(number).item()) for number in (error, document.get("time_step"))
    )
    return Model(lags, centres, scales, ranges, members, int(document["pairs"]), error, names, output, step)


def _member(entry: dict[str, Any], regressors: int, limits: Limits) -> Member:
    kernel, size = kernel_from(entry["kernel"]), len(entry["weights"])
    tables_of(kernel, regressors)  # refuses a kernel that does not suit the lags
    share, bias = _numbers([entry["share"], entry["bias"]], 2).tolist()
    centres, weights = _numbers(entry["support_vectors"], size, regressors), _numbers(entry["weights"], size)
    function = Expansion(kernel, centres, weights, _numbers(entry["slopes"], regressors), bias, limits)
    return Member(share, str(entry["description"]), function)
