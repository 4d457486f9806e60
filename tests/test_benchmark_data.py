"""The benchmark's tables are the same whether they are read or downloaded."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd


def test_a_download_of_adult_splits_as_the_file_does(real_data, monkeypatch, tmp_path):
    X, y = real_data("adult")
    # OpenML lists the 16,281 test rows first, and categories in an order of its own.
    frame = X.assign(income=y)
    frame = pd.concat([frame[-16_281:], frame[:-16_281]], ignore_index=True)
    for name, column in frame.select_dtypes("category").items():
        frame[name] = column.cat.reorder_categories(column.cat.categories[::-1])
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda **_: (frame, frame.pop("income")))
    adult = runpy.run_path(str(Path(__file__).parents[1] / "bench" / "datasets.py"))["adult"]

    from_file = adult()
    monkeypatch.setenv("HORNBEAM_DATA", str(tmp_path))
    downloaded = adult()
    assert "income" not in frame
    pd.testing.assert_frame_equal(downloaded[0], X[:32_561])
    pd.testing.assert_frame_equal(downloaded[1], X[32_561:])
    np.testing.assert_array_equal(downloaded[2], from_file[2])
    np.testing.assert_array_equal(downloaded[3], from_file[3])
