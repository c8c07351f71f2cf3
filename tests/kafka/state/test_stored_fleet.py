from pathlib import Path

import pytest

from streamgen.core.storage.packing import FORMAT_VERSION, pack, unpack
from tests.pipeline.streams import minute
from tests.stored import fleet


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_stored_windows_peers_and_an_open_incident_carry_on(version):
    stored = unpack((Path(fleet.__file__).parent / f"fleet-v{version}.bin").read_bytes())
    simulation = fleet.simulation()
    simulation.written["p-state"] = stored["state"]
    simulation.records = [None] * stored["events"][0][0] + stored["events"]
    simulation.written["p-offsets"] = stored.get("offsets") or [(b"clock", pack(stored["clock"]))]
    simulation.crash()
    simulation.commit(list(fleet.events())[fleet.STORED :])
    results = simulation.values("out")
    assert [minute(result) for result in results if result["key"] == "h1"] == list(range(109, 179))
    assert {result["measures"]["count"] for result in results} == {10}
    assert all(0 < result["measures"]["route=/"] <= 1 for result in results)
    assert not any(result["warming_up"] or result["alert"] for result in results)
    (ended,) = simulation.values("p-incidents")
    assert (ended["key"], ended["status"], minute(ended, "start")) == ("h0", "resolved", 100)
