"""From outside, an order cannot be made to move or delete just any file."""

import pytest
from watching import nothing

from chainsched import FileOrderSource, FileSink, Job, JobChain, Node, Start
from chainsched.operations import Operations, Refused


@pytest.fixture
def ops(memory_sim, tmp_path):
    for name in ("in", "rejected", "private"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    nodes = [
        Node("read", nothing, error_state="rejected"),
        FileSink("done", remove=True),
        FileSink("rejected", move_to=tmp_path / "rejected"),
    ]
    chain = JobChain("inbox", nodes, sources=[FileOrderSource(tmp_path / "in", "csv$")])
    scheduler = memory_sim.scheduler
    scheduler.register(chain, Job(nothing, name="first", on_exit={"success": Start(chain)}))
    scheduler.schedule("0 3 1 1 *", "inbox", id="yearly")
    return Operations(scheduler, "all")


WAYS = {
    "add_order": lambda ops, params: ops.add_order("inbox", params=params),
    "run_now": lambda ops, params: ops.run_now("yearly", params=params),
    "launch": lambda ops, params: ops.start_job("first", params=params),
    "update_order": lambda ops, params: ops.update_order(
        number=ops.add_order("inbox")["number"], params=params
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("path", ["private/file", "in/../private/file", "in/..", "in"])
def test_a_file_elsewhere_is_refused(ops, memory_sim, tmp_path, way, path):
    with pytest.raises(Refused, match="scheduler_file_path must be the whole path of a file in a"):
        WAYS[way](ops, {"scheduler_file_path": f"{tmp_path}/{path}"})
    memory_sim.advance(1)
    assert (tmp_path / "private/file").exists()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("folder", ["in", "rejected"])
def test_a_file_in_a_chains_own_directory_is_taken(ops, memory_sim, tmp_path, way, folder):
    WAYS[way](ops, {"scheduler_file_path": str(file := tmp_path / folder / "file")})
    memory_sim.advance(1)
    assert not file.exists()


def test_an_edit_may_repeat_the_path_that_the_application_has_given(ops, memory_sim, tmp_path):
    params = {"scheduler_file_path": str(tmp_path / "private/file")}
    order = memory_sim.scheduler.orders.add("inbox", params=params)
    assert ops.update_order(number=order.number, params={**params, "more": 1})["changed"]
