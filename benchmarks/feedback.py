"""What verdicts gain on labelled series: `python -m benchmarks.feedback FOLDER...`.

Each series is a pipeline of its own, and goes through `evaluate` with and without `--feedback`.
"""

import contextlib
import io
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.importance.corpora import load
from streamgen.cli.runs.evaluate_file import Labels, evaluate_file
from streamgen.files import ReadOptions
from streamgen.pipeline.config.settings import build_config


def figures(path, gives_verdicts):
    config = build_config({"events": {"time": "t", "ignore": ["label"]}})
    labels, printed = Labels("label", [], 0, gives_verdicts), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
        evaluate_file(path, config, ReadOptions(), [], labels, None, as_json=True)
    own = json.loads(printed.getvalue())
    return Counter(false=own["false_alerts"], found=own["incidents_found"])


def main(folders):
    for folder in map(Path, folders):
        before, after = Counter(), Counter()
        for series in load(folder):
            table = series.table.add_prefix("m").assign(t=series.times)
            table["label"] = (series.incidents() > 0).astype(float)
            table.loc[: series.start - 1, "label"] = None
            with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
                table.to_parquet(file.name)
                before += figures(Path(file.name), gives_verdicts=False)
                after += figures(Path(file.name), gives_verdicts=True)
        print(
            f"{folder.name}: false pages {before['false']} -> {after['false']}, "
            f"incidents paged {before['found']} -> {after['found']}",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
