"""From Parquet to Parquet on Dask
===============================

Fit to a folder of Parquet files on a Dask cluster, and write predictions to another.
"""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from _common import make_parser
from distributed import Client, LocalCluster, progress

import orthofeat as of


def write_trips(folder, n_files, n_rows):
    """Generated trips, whose fares have noise of standard deviation 1."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(n_files):
        rng = np.random.default_rng(number)
        trips = pd.DataFrame(
            {
                "distance": rng.lognormal(1, 0.6, n_rows),
                "hour": rng.integers(0, 24, n_rows),
                "vehicle": rng.choice(["car", "van", "bike"], n_rows),
            },
            index=pd.RangeIndex(number * n_rows, (number + 1) * n_rows, name="trip"),
        )
        rate = trips["vehicle"].map({"car": 2.0, "van": 3.0, "bike": 1.0})
        trips["fare"] = 5 + rate * np.sqrt(trips["distance"]) + np.sin(trips["hour"] / 2)
        trips["fare"] += rng.normal(size=n_rows)
        trips.to_parquet(folder / f"part-{number}.parquet", index=True)


def main(argv=None):
    arguments = make_parser(__doc__).parse_args(argv)
    source, destination = arguments.output / "trips", arguments.output / "predictions"
    write_trips(source, *((2, 2000) if arguments.quick else (10, 500_000)))

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="auto" if arguments.quick else "1GB",
        processes=not arguments.quick,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster) as client:
        trips = dd.read_parquet(source)
        X = trips.drop(columns="fare")
        model = of.OrthogonalRegressor(verbose=True).fit(X, trips["fare"])

        predictions = model.predict(X).to_frame("predicted_fare")
        writing = client.compute(predictions.to_parquet(destination, compute=False))
        progress(writing, notebook=False)
        writing.result()

        first = pd.read_parquet(source / "part-0.parquet")
        errors = first["fare"] - pd.read_parquet(destination / "part.0.parquet")["predicted_fare"]
        print(f"\nWrote {destination}. RMSE on the first file: {errors.std():.3f}")


if __name__ == "__main__":
    main()
