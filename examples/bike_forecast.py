"""Forecasting bicycle rentals
===========================

Forecasting hourly bicycle rentals from the date and the weather, beside gradient boosting.

The table is Capital Bikeshare's for 2011 and 2012 (Fanaee-T and Gama 2013, in the UCI repository).
Both models train on the past and are tested on the last months, given their actual weather.
"""

from pathlib import Path

import pandas as pd
from _common import make_parser, save
from matplotlib import pyplot
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

import orthofeat as of

OTHERS = ["holiday", "workingday", "weathersit", "temp", "atemp", "hum", "windspeed"]
FUTURE = pd.Timestamp("2012-09-01")


def load(folder):
    table = pd.read_csv(folder / "bike_hour.csv")
    days = pd.to_datetime(table["dteday"], format="%m/%d/%y")
    return table[OTHERS].assign(time=days + pd.to_timedelta(table["hr"], unit="h")), table["cnt"]


def with_calendar(X):
    """Boosting takes no dates, so it gets their parts."""
    time = X["time"].dt
    parts = {"hour": time.hour, "weekday": time.day_of_week, "month": time.month, "year": time.year}
    return X.assign(**parts, time=(X["time"] - FUTURE).dt.days)


def main(argv=None):
    parser = make_parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds bike_hour.csv")
    arguments = parser.parse_args(argv)
    X, y = load(arguments.folder)
    is_past = X["time"] < FUTURE
    step = 13 if arguments.quick else 1
    past, y_past, future, y_future = (
        X[is_past][::step],
        y[is_past][::step],
        X[~is_past],
        y[~is_past],
    )

    model = of.OrthogonalRegressor(extrapolation={"time": "linear"}).fit(past, y_past)
    boosting = HistGradientBoostingRegressor(random_state=0).fit(with_calendar(past), y_past)
    forecasts = {
        "orthofeat": model.predict(future),
        "orthofeat, flat trend": of.OrthogonalRegressor().fit(past, y_past).predict(future),
        "gradient boosting": boosting.predict(with_calendar(future)),
    }
    print(f"Cycles found: {model.features_.period}")
    for name, forecast in forecasts.items():
        print(f"Test RMSE {root_mean_squared_error(y_future, forecast):6.1f}  {name}")

    results = pd.DataFrame({"actual": y_future, **forecasts}).set_index(future["time"])
    figure, (days, hours) = pyplot.subplots(2, figsize=(9, 6), layout="constrained")
    results.resample("D").sum().plot(ax=days, xlabel="", ylabel="rentals a day")
    results["2012-10-08":"2012-10-14"].plot(ax=hours, xlabel="", ylabel="an hour", legend=False)
    save(figure, arguments.output, "bike_forecast.png")
    axes = of.plot.effects(model, ["time", ("time", "day"), ("time", "week"), ("time", "year")])
    save(axes[0].figure, arguments.output, "bike_effects.png")


if __name__ == "__main__":
    main()
