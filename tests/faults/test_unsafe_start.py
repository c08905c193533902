"""A worker is started with a site that `wattkeep check` refuses."""

import pytest

from tests.faults.live_rig import FALLBACK_W, SITE, STANDING_JOBS, LiveRig
from tests.servers.programs import wait_for

pytestmark = pytest.mark.servers
SOUND = SITE + STANDING_JOBS
MISTYPED = SOUND.replace("name: a, level: msb, rating: 62kW", "name: a, level: msb, rating: 6kW")


def fallbacks_w(rig):
    rig.run_on(3)
    command = rig.heard[-1][1]
    return dict(zip(command.jobs, command.fallback_w.tolist(), strict=True))


def test_it_pages_at_once_and_a_sound_site_that_is_in_force_stays(kafka, tmp_path):
    with LiveRig(tmp_path, kafka, MISTYPED) as rig:

        def restart_with(site):
            (tmp_path / "site.yaml").write_text(site)
            rig.workers[-1].process.terminate()
            rig.workers[-1].process.wait(30)
            rig.workers.append(rig.add("worker"))

        rig.start()
        (first,) = wait_for(lambda: rig.notices("site-unsafe"), "a page")
        assert (first["severity"], first["subject"]) == ("critical", "a")
        assert "No sound set-up is in force" in rig.workers[0].output
        assert fallbacks_w(rig) == {"ja": 200, "jb": FALLBACK_W}

        restart_with(SOUND)
        assert fallbacks_w(rig) == {"ja": FALLBACK_W, "jb": FALLBACK_W}
        assert rig.notices("site-unsafe")[-1]["status"] == "resolved"

        restart_with(MISTYPED)
        assert fallbacks_w(rig) == {"ja": FALLBACK_W, "jb": FALLBACK_W}
        assert "The sound set-up in force stays" in rig.notices("site-unsafe")[-1]["summary"]
    rig.assert_no_tracebacks()
