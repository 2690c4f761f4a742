import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import simplax as sx
from simplax.study.measures import Paired

NASTY = "<script>a|b_c$%&[x]"
TRUTH = {"formula": "y", "family": "normal", "values": {"mu": 0.3, "sigma": 1}}
ML = {"method": "ml", "null": {"mu": 0}}


@pytest.fixture(scope="module")
def results():
    fits = {"normal": ML, NASTY: ML | {"family": "logistic"}}
    return sx.Study(seed=1, replicates=2000, truth=TRUTH, fits=fits, grid={"n": [30, 60]}).run()


def test_the_sample_size_is_that_of_the_t_test(results):
    n = np.linspace(30, 60, 3001)
    critical = stats.norm.ppf(0.975) * np.sqrt((n - 1) / n)
    exact = np.interp(0.55, stats.nct.sf(critical, n - 1, 0.3 * np.sqrt(n)), n)
    row = results.sample_size(0.55).iloc[0]
    assert abs(row["n"] - exact) < 4 * row["n_mcse"] < 6
    assert results.sample_size(0.99)["n"].isna().all()


def test_paired_errors_are_the_spread_of_repeated_studies():
    rng = np.random.default_rng(0)
    one = rng.normal(size=(3000, 400))
    other = 0.2 + one + 0.4 * rng.normal(size=one.shape)
    paired = Paired(*np.zeros((2, 2, 3000)))
    for half in (slice(150), slice(150, None)):
        paired.add(*([own[:, half] + shift for shift in (0, -2, 2)] for own in (one, other)))
    found = paired.measures()
    assert found["rmse"].mean() == pytest.approx(1 - np.sqrt(1.2), abs=0.002)
    for name in ("bias", "rmse", "coverage"):
        assert found[f"{name}_mcse"].mean() == pytest.approx(found[name].std(), rel=0.06)


def test_a_study_runs_until_its_errors_are_small_however_it_is_interrupted(tmp_path):
    def study(most):
        until, truth = {"bias": 0.01, "coverage": 0.02}, TRUTH | {"n": 16}
        grid = {"sigma": [0.1, 2]}
        return sx.Study(
            seed=1, replicates=most, truth=truth, fits={"ml": ML}, grid=grid, until=until
        )

    summary = study(10**6).run().summary()
    assert (summary["bias_mcse"] <= 0.01).all() and (summary["coverage_mcse"] <= 0.02).all()
    # An sd of 2 / 4 needs 2,500 replicates, and a coverage near 0.88 about 260.
    assert summary["replicates"][0] < 500 and 2000 < summary["replicates"][2] < 3300
    assert study(777).run(tmp_path).summary()["replicates"].max() == 777
    assert_frame_equal(study(10**6).run(tmp_path).summary(), summary)
    with pytest.raises(sx.ModelError, match="cannot tell when to stop"):
        study(9).run(shard="1/2")


def test_the_page_stands_alone_and_keeps_names_as_text(results, tmp_path):
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    results.report(tmp_path / "report.html")
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert "script" not in dict(tags) and NASTY in text
    sources = [own[key] for _, own in tags for key in ("src", "href") if key in own]
    assert all(source.startswith(("#", "data:image/png")) for source in sources)
    assert {
        "Nested loops",
        "Intervals",
        "Power",
        "Paired comparison",
        "Failures",
        "Provenance",
    } < set(text)


def test_tables_hold_the_same_numbers_in_each_form(results, tmp_path):
    for suffix in ("csv", "md", "tex"):
        results.report(tmp_path / f"table.{suffix}", "comparison")
    table = pd.read_csv(tmp_path / "table.csv")
    assert_frame_equal(table, results.comparison(), check_dtype=False)
    markdown, latex = (
        (tmp_path / f"table.{suffix}").read_text("utf-8") for suffix in ("md", "tex")
    )
    header, _, *rows = (
        list(map(str.strip, re.split(r"(?<!\\)\|", line))) for line in markdown.splitlines()
    )
    shown = pd.DataFrame(rows, columns=header)
    assert re.sub(r"\\(.)", r"\1", shown["fit"][0]) == NASTY
    value, error = map(float, re.findall(r"[-\d.]+", shown["width"][0]))
    assert (value, error) == pytest.approx(
        table.loc[0, ["width", "width_mcse"]].tolist(), abs=error / 10
    )
    assert shown["width"][0] in latex and r"a\textbar{}b\_c\$\%\&" in latex
    with pytest.raises(sx.ModelError, match="Unknown ending"):
        results.report(tmp_path / "table.docx")


def test_the_zip_plot_puts_the_intervals_that_miss_on_top(results):
    axes = results.plot.zip("mu").axes[0]
    lines = np.array(axes.collections[0].get_segments())
    misses = lines[:, 0, 0] * lines[:, 1, 0] > 0
    assert (np.diff(1 * misses) >= 0).all()
    assert 1 - misses.mean() == pytest.approx(results.summary()["coverage"][0], abs=0.003)


def test_pictures_of_scenarios_name_only_what_tells_them_apart():
    scenarios = [
        {"n": n, "values": {"mu": mu, "sigma": 1 + mu}} for mu in (0.1, 0.2) for n in (60, 30, 45)
    ]
    wordy = "a fit whose name goes on and on " * 6
    fits = {"normal": ML, wordy: ML}
    plot = sx.Study(seed=1, replicates=20, truth=TRUTH, fits=fits, scenarios=scenarios).run().plot
    figure = plot()
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["30", "45", "60"]
    assert all((np.diff(bars.lines[0].get_xdata()) > 0).all() for bars in figure.axes[0].containers)
    keys = [text.get_text() for text in figure.legends[0].get_texts()]
    assert keys[2:] == ["values.mu = 0.1", "values.mu = 0.2"]
    assert plot.zip().axes[0].get_title().startswith("normal, n = 60, values.mu = 0.1\n")
    for each in (figure, plot.power(), plot.nested_loop()):
        each.draw_without_rendering()
        key, panel = each.legends[0].get_window_extent(), each.axes[0].get_window_extent()
        assert panel.width > 2 * each.dpi
        assert not any(key.overlaps(axes.get_window_extent()) for axes in each.axes)
