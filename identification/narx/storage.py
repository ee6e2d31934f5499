"""A model's file: JSON with a format version, checked on the way in because compiled code trusts it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from identification.data.memory import Memory, Regressors
from identification.data.records import Lags
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.learnt import Learnt
from identification.narx.functions.limits import Limits
from identification.narx.functions.margins import LEVELS, Margins
from identification.narx.functions.team import Function, Member, Team
from identification.narx.model import Model
from identification.narx.settings import LONGEST_LAG, Settings, kernel_from
from kernelcore.errors import DataError
from kernelcore.kernels.composite import tables_of
from kernelcore.kernels.metric import PROFILES, MetricExpansion

FORMAT = "tsvr-narx"
VERSION = 3
_MOST_FILTERS = 100

Entry = dict[str, Any]


def dumps(settings: Settings, model: Model) -> str:
    """The text of a model's file."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "settings": settings.model_dump(exclude_defaults=True),
        "output_names": model.output_names,
        "input_names": model.input_names,
        "time_step": model.time_step,
        "centres": model.centres,
        "scales": model.scales,
        "ranges": model.ranges,
        "outputs": list(map(_team_entry, model.teams)),
    }
    return json.dumps(document, indent=1, allow_nan=False, default=lambda array: array.tolist()) + "\n"


def _team_entry(team: Team) -> Entry:
    limits = team.members[0].function.limits
    memories = list(dict.fromkeys(filter(None, (member.regressors.memory for member in team.members))))
    return {
        "pairs": team.pairs,
        "error": team.error,
        "linear_error": team.linear_error,
        "leeway": team.leeway if np.isfinite(team.leeway) else None,
        "quantiles": team.margins.quantiles,
        "run_length": team.margins.run_length,
        "pole": team.pole,
        "feedback": team.feedback,
        "adaptation": team.adaptation,
        "bounds": [limits.centre, limits.reach],
        "saturation": [level if np.isfinite(level) else None for level in limits.saturation],
        "memories": list(map(asdict, memories)),
        "members": [
            {
                "share": share,
                "description": description,
                "y_lags": regressors.lags.y,
                "u_lags": regressors.lags.u,
                "memory": memories.index(regressors.memory) if regressors.memory else None,
                **_function_entry(function),
            }
            for share, description, regressors, function in team.members
        ],
    }


def _function_entry(function: Function) -> Entry:
    if isinstance(function, Learnt):
        return asdict(function.expansion)
    return {
        "kernel": asdict(function.kernel),
        "support_vectors": function.centres,
        "weights": function.weights,
        "slopes": function.slopes,
        "bias": function.bias,
    }


def load(path: Path) -> tuple[Settings, Model]:
    """Read a model's file of any version up to this one."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved NARX model")
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise DataError(f"{path} has format version {version}, but this reads up to {VERSION}; upgrade tsvr")
    try:
        for migrate in (_from_version_1, _from_version_2)[int(document["version"]) - 1 :]:
            document = migrate(document)
        return Settings(**document["settings"]), _model(document)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({type(error).__name__}: {str(error).splitlines()[0]})") from None


def _from_version_1(document: Entry) -> Entry:
    """Version 1 has one output, whose members share their lags and are plainly averaged."""
    error = document["cross_validation_rmse"]
    shared = {"y_lags": document["y_lags"], "u_lags": document["u_lags"], "memory": None}
    team: Entry = {name: document[name] for name in ("pairs", "bounds", "saturation")} | {
        "error": error and error / document["scales"][0],
        "linear_error": None,
        "leeway": None,
        "quantiles": {},
        "memories": [],
        "members": [member | shared for member in document["members"]],
    }
    return document | {"output_names": document["output_name"] and [document["output_name"]], "outputs": [team]}


def _from_version_2(document: Entry) -> Entry:
    """The intervals of version 2 keep one width along a run, and its steppers estimate no disturbance."""
    added = {"run_length": 0, "pole": None, "feedback": False, "adaptation": 0.0}
    return document | {"outputs": [team | added for team in document["outputs"]]}


def _numbers(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, dtype=np.float64).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("a number is missing")
    return array


def _size(number: Any) -> float | None:
    return None if number is None else abs(_numbers(number).item())


def _model(document: Entry) -> Model:
    width = len(document["centres"])
    outputs = len(document["outputs"])
    centres, scales = _numbers([document["centres"], document["scales"]], 2, width)
    if not 0 < outputs <= width or scales.min() <= 0:
        raise ValueError("its outputs or scales are impossible")
    teams = [_team(entry, width, outputs) for entry in document["outputs"]]
    input_names = _names(document["input_names"], width - outputs)
    output_names = _names(document["output_names"], outputs)
    ranges = _numbers(document["ranges"], 2, width)
    return Model(teams, centres, scales, ranges, input_names, output_names, _size(document.get("time_step")))


def _names(names: Any, count: int) -> list[str] | None:
    if names and len(names) != count:
        raise ValueError("it has the wrong number of names")
    return list(map(str, names)) if names else None


def _team(entry: Entry, width: int, outputs: int) -> Team:
    low, high = entry["saturation"]
    saturation = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    centre, reach = _numbers(entry["bounds"], 2).tolist()
    memories = [_memory(own, width, width - outputs) for own in entry["memories"]]
    members = []
    for own in entry["members"]:
        regressors = Regressors(_lags(own, width, outputs), None if own["memory"] is None else memories[own["memory"]])
        function = _function(own, regressors.count, Limits(centre, reach, saturation))
        members.append(Member(_numbers(own["share"]).item(), str(own["description"]), regressors, function))
    if not members or min(reach, *(member.share for member in members)) <= 0 or not saturation[0] < saturation[1]:
        raise ValueError("its members or limits are impossible")
    leeway = _size(entry["leeway"])
    quantiles = {int(steps): np.abs(_numbers(own, len(LEVELS))) for steps, own in entry["quantiles"].items()}
    run_length, adaptation = _numbers([entry["run_length"], entry["adaptation"]], 2).tolist()
    if run_length < 0 or not 0 <= adaptation <= 1:
        raise ValueError("its run length or adaptation is impossible")
    return Team(
        members,
        int(entry["pairs"]),
        error=_size(entry["error"]),
        linear_error=_size(entry["linear_error"]),
        leeway=np.inf if leeway is None else leeway,
        margins=Margins(quantiles, int(run_length)),
        pole=_size(entry["pole"]),
        feedback=bool(entry["feedback"]),
        adaptation=adaptation,
    )


def _lags(entry: Entry, width: int, outputs: int) -> Lags:
    lags = Settings(y_lags=tuple(entry["y_lags"]), u_lags=entry["u_lags"]).lags(width - 1)
    if [list(own) for own in (lags.y, *lags.u)] != [entry["y_lags"], *entry["u_lags"]]:
        raise ValueError("its lags are out of order")
    if not lags.terms or any(0 in own for own in lags.u[width - outputs :]):
        raise ValueError("its lags are impossible")
    return lags


def _memory(entry: Entry, width: int, inputs: int) -> Memory:
    filters, depth, *filtered = map(int, [entry["filters"], entry["depth"], *entry["inputs"]])
    pole = _numbers(entry["pole"]).item()
    is_sized = 0 < filters <= _MOST_FILTERS and 0 < depth <= LONGEST_LAG and 0 < len(filtered) <= inputs
    if not (is_sized and 0 <= pole < 1 and set(filtered) <= set(range(1, inputs + 1))):
        raise ValueError("its filters are impossible")
    start = _numbers(entry["start"], depth * width + 1, filters * len(filtered))
    return Memory(pole, filters, tuple(filtered), start, depth)


def _function(entry: Entry, regressors: int, limits: Limits) -> Function:
    size = len(entry["weights"])
    weights = _numbers(entry["weights"], size)
    if "profile" in entry:
        profile = entry["profile"]
        rank = len(entry["offsets"]) - 1
        if profile not in PROFILES or rank < 1 or (profile != "gaussian" and rank != size):
            raise ValueError("a learnt metric is impossible")
        matrix = _numbers(entry["matrix"], rank + 1, regressors)
        centres = _numbers(entry["centres"], size * (profile == "gaussian"), rank)
        return Learnt(MetricExpansion(profile, matrix, _numbers(entry["offsets"], rank + 1), centres, weights), limits)
    kernel = kernel_from(entry["kernel"])
    tables_of(kernel, regressors)  # refuses a kernel that does not suit the lags
    centres = _numbers(entry["support_vectors"], size, regressors)
    slopes = _numbers(entry["slopes"], regressors)
    return Expansion(kernel, centres, weights, slopes, _numbers(entry["bias"]).item(), limits)
