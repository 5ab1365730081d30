import importlib
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import image, pyplot
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
SCRIPTS = sorted(path for path in EXAMPLES.glob("*.py") if not path.name.startswith("_"))


@pytest.fixture(autouse=True)
def example_environment(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    with threadpool_limits(1, "blas"):  # BLAS threads crawl on a busy machine
        yield
    pyplot.close("all")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_runs_as_a_script(script, request, tmp_path, monkeypatch, capsys):
    argv = [str(script), "--quick", "--output", str(tmp_path / "pictures")]
    if script.name.startswith(("california", "bike")):
        argv.append(str(request.getfixturevalue("data_dir")))
    monkeypatch.setattr(sys, "argv", argv)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")

    assert capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} <= {"pictures"}
    pictures = list(tmp_path.glob("pictures/*.png"))
    assert pictures or "matplotlib" not in script.read_text()
    assert all(image.imread(path).std() > 0 for path in pictures)


# Test RMSE in Alex Shtoff's blog post on orthogonal features. Its quantiles came from an
# unseeded subsample; the last three figures are scikit-learn's with subsample=None.
CENT = {"abs": 0.01}
SUBSAMPLED = {"rel": 0.003}


@pytest.mark.parametrize(
    ("model", "mapping", "degree", "expected", "tolerance"),
    [
        ("LinearRegression", "minmax", 1, 67775.24, CENT),
        ("LinearRegression", "minmax", 8, 63426.16, CENT),
        ("LinearRegression", "minmax", 15, 175047.47, CENT),
        ("RidgeCV", "minmax", 5, 64077.37, CENT),
        ("RidgeCV", "minmax", 21, 61802.18, CENT),
        ("LinearRegression", "quantile", 3, 67551.46, SUBSAMPLED),
        ("RidgeCV", "quantile", 11, 61386.24, SUBSAMPLED),
        ("LinearRegression", "quantile", 8, 62767.98, CENT),
        ("LinearRegression", "quantile", 19, 60132.33, CENT),
        ("RidgeCV", "quantile", 21, 59572.52, CENT),
    ],
)
def test_published_california_figures(data_dir, model, mapping, degree, expected, tolerance):
    example = importlib.import_module("california_housing")
    error = example.held_out_error(example.load(data_dir), model, mapping, degree)
    assert error == pytest.approx(expected, **tolerance)


class TestCaliforniaLoader:
    ROW = (-120.5, 36.25, 20, 900, 200, 600, 150, 3.5, 250_000)

    @pytest.fixture
    def loader(self):
        return importlib.import_module("_california")

    @pytest.mark.parametrize("delimiter", ",;\t")
    def test_columns_are_found_by_name(self, loader, tmp_path, delimiter):
        header = ["index", loader.TARGET, *reversed(loader.COLUMNS)]
        lines = [",".join(header).upper(), ",".join(map(str, [0, *self.ROW[::-1]])), ",,,"]
        text = "\r\n".join(lines).replace(",", delimiter)
        (tmp_path / "a.csv").write_text(text, encoding="utf-8-sig")
        assert_array_equal(loader.read_table(tmp_path / "a.csv"), [self.ROW])

    @pytest.mark.parametrize(
        ("value", "message"),
        [
            ('"1,234"', "line 2, median_house_value"),
            ("NaN", "plain number"),
            ("1,234", "10 values"),
        ],
    )
    def test_bad_values_are_located(self, loader, tmp_path, value, message):
        header = ",".join([*loader.COLUMNS, loader.TARGET])
        (tmp_path / "a.csv").write_text(f"{header}\n{'1,' * 8}{value}\n")
        with pytest.raises(ValueError, match=message):
            loader.read_table(tmp_path / "a.csv")

    def test_a_folder_without_the_files(self, loader, tmp_path):
        with pytest.raises(SystemExit, match="Pass a folder"):
            loader.load(tmp_path)

    def test_scikit_learns_copy_gets_the_same_columns(self, loader, monkeypatch):
        averages = np.tile([3.5, 20, 6, 4 / 3, 600, 4, 36.25, -120.5], (3002, 1))
        monkeypatch.setattr(
            loader, "fetch_california_housing", lambda **_: (averages, np.full(3002, 2.5))
        )
        X_train, _, y_train, _ = loader.load()
        assert_allclose(np.column_stack([X_train, y_train]), [self.ROW] * 2)
