"""Restating a model's file in CF's terms, by the table of that model's conventions."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kernelcore.errors import DataError
from stream.forecast.files.arrays import Array, Header, Places, playing
from stream.forecast.files.planes import in_degrees, is_position, is_time_like
from stream.forecast.grids.stencil import frame
from stream.forecast.meaning import LAND_MASKS, SEA_MASKS
from stream.settings.forecast_model import ForecastModel, load_model
from stream.settings.formula import evaluate, names_in

_BUILT_IN = Path(__file__).parents[1] / "models"


def model_of(header: Header, own_models: Sequence[ForecastModel]) -> ForecastModel:
    """The first built-in model that the file matches, with the user's that it matches laid over it."""
    models = [model for model in _built_in() if _matches(model, header)][:1]
    models += [model for model in own_models if _matches(model, header)]
    merged: dict = {}
    for model in models:
        for key in model.model_dump(exclude_defaults=True):
            value = getattr(model, key)
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    return ForecastModel.model_construct(**merged)


def in_cf_terms(header: Header, model: ForecastModel) -> Header:
    """With the model's attributes and formulas applied, and every field at known centres of cells."""
    stored = header.arrays
    arrays = dict(stored)
    for name, variable in model.variables.items():
        array = stored.get(name)
        # A formula may correct a stored variable, or stand in for one that is absent.
        if variable.formula and (array is None or name in names_in(variable.formula)):
            array = _by_formula(name, variable.formula, stored) or array
        if array:
            stated = variable.model_dump(exclude={"formula"}, exclude_none=True)
            arrays[name] = replace(array, attributes=array.attributes | stated)
    sizes = {dimension: size for array in stored.values() for dimension, size in array.sizes.items()}
    for name, array in list(arrays.items()):
        if array.text("cf_role") == "mesh_topology":
            arrays |= _centres_of_faces(array, stored)
        elif array.sizes.keys() & (model.same_dimensions | model.staggered) and not is_position(array):
            renamed = {model.same_dimensions.get(each, each): size for each, size in array.sizes.items()}
            if renamed != array.sizes and renamed.items() <= sizes.items():
                arrays[name] = replace(array, sizes=renamed)
            for faces, centres in model.staggered.items():
                if faces in array.sizes and centres in sizes:
                    arrays[name] = _at_centres(arrays[name], faces, centres, sizes[centres])
    return header._replace(arrays=arrays)


def with_grid_file(header: Header, grid: Header, model: ForecastModel) -> Header:
    """With those positions and masks of a grid file that fit its dimensions."""
    refuse_other_grid(header.attributes, grid, model.domain)
    sizes = {dimension: size for array in header.arrays.values() for dimension, size in array.sizes.items()}
    theirs = {dimension for array in grid.arrays.values() for dimension in array.sizes}
    # ICON's grid files have `cell` where its output has `ncells`.
    by_size = {size: dimension for dimension, size in sizes.items() if dimension not in theirs}
    added = {}
    for name, array in grid.arrays.items():
        is_mask = array.text("standard_name") in LAND_MASKS + SEA_MASKS and name not in header.arrays
        kept = {each: size for each, size in array.sizes.items() if size > 1 and not is_time_like(each)}
        renamed = {each: each if each in sizes else by_size.get(size, each) for each, size in kept.items()}
        fitted = {renamed[each]: size for each, size in kept.items()}
        if (is_mask or is_position(array)) and len(fitted) == len(kept) > 0 and fitted.items() <= sizes.items():
            added[name] = replace(array, sizes=fitted, read=functools.partial(_read_renamed, array, renamed))
    # The user named the grid file, so its positions replace those of the same shape. Those of a nest have a time too.
    placed = [array.sizes for array in added.values() if is_position(array)]
    own = {name: each for name, each in header.arrays.items() if not (each.sizes in placed and is_position(each))}
    return header._replace(arrays=added | own)


def refuse_other_grid(attributes: dict, grid: Header, keys: Sequence[str]) -> None:
    """Two meshes may have as many cells, in another order."""
    for key in keys:
        ours, theirs = (
            re.sub("^0+$", "", str(each.get(key, "")).replace("-", "")) for each in (attributes, grid.attributes)
        )
        if ours and theirs and ours.lower() != theirs.lower():
            raise DataError(f"its {key} is {ours}, and that of --forecast-grid is {theirs}, so they are not one grid")


def _read_renamed(array: Array, renamed: dict[str, str], places: Places) -> np.ndarray:
    """At the first place along any dimension that has no new name."""
    first = {each: 0 for each in array.sizes if each not in renamed}
    return array.read(first | {old: places[new] for old, new in renamed.items() if new in places})


@functools.cache
def _built_in() -> list[ForecastModel]:
    return [load_model(path) for path in sorted(_BUILT_IN.glob("*.toml"))]


def _matches(model: ForecastModel, header: Header) -> bool:
    def has(name: str) -> bool:
        return name[1:] in header.attributes if name.startswith(":") else name in header.arrays

    match = model.match
    patterns = match.attributes.items()
    has_attributes = all(has(f":{key}") and re.search(text, str(header.attributes[key])) for key, text in patterns)
    return has_attributes and all(map(has, match.variables)) and (not match.any_of or any(map(has, match.any_of)))


def _by_formula(name: str, formula: str, stored: dict[str, Array]) -> Array | None:
    """None unless the file has every term, each on some of the dimensions of the largest and in their order."""
    if not all(term in stored and stored[term].is_numeric for term in names_in(formula)):
        return None
    terms = [stored[term] for term in names_in(formula)]
    largest = max(terms, key=lambda term: len(term.sizes))
    if any([each for each in largest.sizes if each in term.sizes] != list(term.sizes) for term in terms):
        return None

    def read(places: Places) -> np.ndarray:
        left = [each for each in largest.sizes if each not in places]
        result = evaluate(
            formula, lambda term: stored[term].field(places).reshape([stored[term].sizes.get(each, 1) for each in left])
        )
        result[np.isinf(result)] = np.nan
        return result

    kept = ("coordinates", "grid_mapping", "cell_methods")
    attributes = stored[name].attributes if name in stored else {key: largest.text(key) for key in kept}
    return Array(name, (largest.origin, formula), largest.sizes, attributes, "f", read, is_derived=True)


def _at_centres(array: Array, faces: str, centres: str, count: int) -> Array:
    """A staggered field as the mean of the two faces of each cell.

    WRF has a face before the first cell and ROMS has none, so the sizes tell. A cell that lacks a face gets NaN.
    """
    size = array.sizes[faces]
    if abs(size - count) > 1 or centres in array.sizes:
        return array

    def read(places: Places) -> np.ndarray:
        values = array.field(places)
        values = np.moveaxis(values, axis := [each for each in array.sizes if each not in places].index(faces), 0)
        if size <= count:
            values = np.pad(values, [(1, count - size)] + [(0, 0)] * (values.ndim - 1), constant_values=np.nan)
        means = values[:-1] + values[1:]
        means /= 2
        return np.moveaxis(means, 0, axis)

    sizes = dict((centres, count) if each == faces else (each, length) for each, length in array.sizes.items())
    return replace(array, sizes=sizes, read=read, is_derived=True)


def _centres_of_faces(topology: Array, arrays: dict[str, Array]) -> dict[str, Array]:
    """UGRID may leave out the positions of a mesh's faces. They are then the means of those of their nodes."""
    corners = arrays.get(topology.text("face_node_connectivity"))
    nodes = [arrays[name] for name in topology.text("node_coordinates").split() if name in arrays]
    lat, lon = playing("lat", nodes), playing("lon", nodes)
    if topology.text("face_coordinates") or not (corners and lat and lon) or len(corners.sizes) != 2:
        return {}
    faces = topology.text("face_dimension") or next(iter(corners.sizes))

    def read(part: int, places: Places) -> np.ndarray:
        numbers = (
            corners.read(places)
            if faces in places
            else np.moveaxis(corners.read({}), list(corners.sizes).index(faces), 0)
        )
        numbers = numbers - int(corners.attributes.get("start_index", 0))
        up = frame(in_degrees(lat, {}), in_degrees(lon, {}))[0]
        is_node = (numbers >= 0) & (numbers < len(up))
        x, y, z = (up[np.where(is_node, numbers, 0).astype(np.intp)] * is_node[..., None]).sum(axis=-2).T
        return np.degrees(np.arctan2(y, x) if part else np.arctan2(z, np.hypot(x, y)))

    if faces not in corners.sizes:
        raise DataError(f"its mesh's {corners.name} does not lie along {faces}")
    centres = {}
    for part, role in enumerate(("latitude", "longitude")):
        name, sizes = f"{topology.name}_face_{role}", {faces: corners.sizes[faces]}
        about = {"standard_name": role}
        centres[name] = Array(name, (corners.origin, role), sizes, about, "f", functools.partial(read, part))
    return centres
