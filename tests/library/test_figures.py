import re
import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_script_draws_every_figure_of_the_manual(tmp_path):
    runpy.run_path(str(DOCS / "figures" / "draw_models.py"))["main"](tmp_path)
    pages = "".join(page.read_text() for page in DOCS.glob("*.md"))
    shown = set(re.findall(r"figures/(\w+\.png)", pages))
    assert shown == {path.name for path in tmp_path.iterdir()}
    assert all((DOCS / "figures" / name).exists() for name in shown)
