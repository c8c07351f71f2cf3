"""Templates beside drain3's, on real logs: `python -m benchmarks.templates LOG... [--show]`.

Run it with the peers' interpreter, which `make peers` installs. Each side starts cold, and reads
the same messages. drain3 masks digits and takes a similarity of 0.6, which suits it best.
"""

import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

from streamgen.files import EventFile
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events import forms
from streamgen.pipeline.logs.templates import Templates


def messages(path):
    with closing(EventFile(path, PipelineConfig())) as file:
        records = (own for _, own in file.reader.records() if isinstance(own, dict))
        texts = (own.get("message") or own.get("msg") for own in records)
        return [text.partition("\n")[0] for text in texts if text]


def ours(lines):
    for cached in (forms._form, forms._without_identifiers, forms._read, forms._varies):
        cached.cache_clear()
    templates = Templates()
    return [templates.find(forms.form_of(line), 0.0)[0].id for line in lines], templates


def theirs(lines, is_tuned):
    config = TemplateMinerConfig()
    if is_tuned:
        config.drain_sim_th, config.masking_instructions = 0.6, [MaskingInstruction(r"\d+", "N")]
    miner = TemplateMiner(config=config)
    return [miner.add_log_message(line)["cluster_id"] for line in lines], miner


def timed(find, lines, *settings):
    def once():
        began = time.process_time()
        found = find(lines, *settings)
        return (time.process_time() - began) / len(lines) * 1e6, *found

    return min((once() for _ in range(3)), key=lambda run: run[0])


def groups(names):
    found = defaultdict(list)
    for at, name in enumerate(names):
        found[name].append(at)
    return set(map(tuple, found.values()))


def main(words):
    for path in (Path(word) for word in words if word != "--show"):
        lines = messages(path)
        cost, own, templates = timed(ours, lines)
        (plain, _, _), (tuned, other, _) = (timed(theirs, lines, how) for how in (False, True))
        same = sum(map(len, groups(own) & groups(other))) / len(lines)
        print(
            f"{path.name}: {len(lines):,} lines, {len(set(own))} templates to drain3's "
            f"{len(set(other))}, {same:.0%} grouped alike; {cost:.1f} µs a line, to drain3's "
            f"{plain:.1f} by default and {tuned:.1f} tuned"
        )
        for template in sorted(templates, key=lambda own: own.text) if "--show" in words else ():
            print(f"  {own.count(template.id):6}  {template.text}")


if __name__ == "__main__":
    main(sys.argv[1:])
