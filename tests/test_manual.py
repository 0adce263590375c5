"""The code in the manual runs as it is written."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run(page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme_prints_what_it_shows(capsys):
    names = run("README.md")
    (shown,) = blocks("README.md", "text")
    assert shown in capsys.readouterr().out
    assert -5 <= names["u"][0] < 0


def test_the_design_page(tmp_path):
    design = run("docs/design.md")["design"]
    assert design.certificate.verify()
    assert design.validation.cases["unseen"].broken[0] < 0.1
    assert (tmp_path / "design.png").read_bytes().startswith(b"\x89PNG")


def test_the_tracking_page():
    names = run("docs/tracking.md")
    assert names["run"].y[-1, 0] == pytest.approx(120, abs=0.02)
    assert names["run"].y.max() < 135
    assert 45 < names["u"][0] <= 55


def test_the_guard_page_runs_a_saved_guard():
    shutil.copytree(ROOT / "tests" / "attacks" / "saved", "out/cartpole")
    names = {}
    exec(blocks("docs/guard.md", "python")[1], names)
    assert names["decision"].mode == "nominal"
    assert 0 < abs(names["u"][0]) <= 10
