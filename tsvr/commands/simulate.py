"""`tsvr simulate`."""

import functools
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from kernelcore.errors import UsageError
from tsvr.printing.progress import progress_bar


def command(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for synthetic_*.nc.")],
    granules: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="Files, one after another.")] = 1,
    duration: Annotated[str, typer.Option(metavar="LENGTH", help="Of each file, such as 3min or 6h.")] = "orbit",
    start: Annotated[str, typer.Option(metavar="TIME", help="ISO 8601; UTC unless it says.")] = "2024-01-01T00:00",
    grid_step: Annotated[float, typer.Option(metavar="KM", help="Distance between observations.")] = 25.0,
    noise: Annotated[float, typer.Option(metavar="M/S", help="Error of each wind component.")] = 0.5,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the weather and the noise.")] = 0,
    mixed: Annotated[bool, typer.Option("--mixed", help="Stand-ins for winds, sounders and SST.")] = False,
    forecast: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a forecast of the same weather, in netCDF.")
    ] = None,
    forecast_step: Annotated[float, typer.Option(metavar="DEGREES", help="The step of the forecast's grid.")] = 0.5,
    wrf: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a regional ensemble of it, as WRF's files.")
    ] = None,
    members: Annotated[int, typer.Option(min=1, max=200, metavar="N", help="Of that ensemble.")] = 5,
) -> None:
    """Write synthetic scatterometer winds whose truth is known.

    \b
    Examples:
      tsvr simulate -o demo
      tsvr simulate -o feed --granules 20 --duration 3min --start 2025-06-01T12:00
      tsvr simulate -o demo --mixed --forecast forecast.nc
    """
    import stream
    from stream.settings.durations import to_seconds
    from stream.simulator import PERIOD
    from stream.simulator.forecast import write_forecast
    from stream.simulator.products import PRODUCTS
    from stream.simulator.wrf import centre_of, simulate_wrf
    from tsvr.printing.summary import as_text

    try:
        first = datetime.fromisoformat(start.strip().upper())
        length = PERIOD if duration == "orbit" else timedelta(seconds=to_seconds(duration))
        starts = [first + number * length for number in range(granules)]
    except (ValueError, OverflowError) as error:
        raise UsageError(
            f"--start is a time such as 2024-01-01T06:00 and --duration a length of time: {error}"
        ) from None
    if length < timedelta(seconds=1):
        raise UsageError("--duration must be at least a second")
    contents = {
        output / _file_name(begin, product): (begin, product)
        for begin in starts
        for product in (PRODUCTS if mixed else [""])
    }
    if forecast:
        if forecast.resolve() in map(Path.resolve, [output, *contents]):
            raise UsageError(f"{forecast} is where the observations go; name another file for the forecast")
        whole = granules * length
        fields = stream.simulate_forecast(start=first, duration=whole, grid_step=forecast_step, seed=seed, mixed=mixed)
        write_forecast(fields, forecast)
    if wrf:
        centre = centre_of(stream.simulate(start=first, duration=length, grid_step=100))
        for member in range(1, members + 1):
            fields = simulate_wrf(centre, start=first, duration=granules * length, member=member, seed=seed)
            write_forecast(fields, wrf / f"mem{member:03}" / f"wrfout_d01_{fields.attrs['SIMULATION_START_DATE']}")
    rows = 0
    options: dict[str, Any] = {"duration": length, "grid_step": grid_step, "noise": noise, "seed": seed}
    with progress_bar("Simulating") as advance:
        for number, (path, (begin, product)) in enumerate(contents.items(), 1):
            simulate: Any = functools.partial(stream.simulate_product, product) if product else stream.simulate
            granule = simulate(start=begin, **options)
            stream.write(granule, path)
            rows += granule["lat"].size
            advance(number / len(contents))
    wrote = str(path) if len(contents) == 1 else f"{len(contents):,} files in {output}"
    wrote += f", and the forecast {forecast}" if forecast else ""
    wrote += f", and {members} members in {wrf}" if wrf else ""
    print(as_text([("simulated", f"{rows:,} synthetic observations"), ("wrote", wrote)]))


def _file_name(begin: datetime, product: str) -> str:
    in_utc = begin - (begin.utcoffset() or timedelta())
    return "_".join(filter(None, ["synthetic", product, f"{in_utc:%Y%m%dT%H%M%S}.nc"]))
