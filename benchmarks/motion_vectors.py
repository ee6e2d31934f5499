"""The withheld error on motion vectors, against superobs in the same layers and categories at the same count."""

import stream
import thinning
from tests.support.real_data import DATA


def main() -> None:
    vectors = stream.read(DATA / "other" / "satwinds_ssec2021080103.txt")
    table = thinning.compare(vectors, methods=["superob"], splits=5)
    scores = table.query("variable == 'all' and score in ('withheld', 'noisy')")
    rmse = scores.pivot(index="score", columns="method", values="rmse")
    print(scores.groupby("method")["count"].first().to_string(), end="\n\n")
    print(rmse.assign(ratio=rmse["superob"] / rmse["lssvr"]).round(3).to_string())


if __name__ == "__main__":
    main()
