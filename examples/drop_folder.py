"""Count the lines of each CSV file that is dropped into ./incoming, until Ctrl-C."""

from pathlib import Path

from chainsched import FileOrderSource, FileSink, JobChain, Node, Scheduler


def count_lines(context):
    path = Path(context.params["scheduler_file_path"])
    print(f"{path.name} has {len(path.read_text().splitlines())} lines", flush=True)


Path("incoming").mkdir(exist_ok=True)
nodes = [
    Node("count", count_lines, error_state="rejected"),
    FileSink("done", move_to="archive"),
    FileSink("rejected", move_to="rejected"),
]
scheduler = Scheduler()
scheduler.register(JobChain("inbox", nodes, sources=[FileOrderSource("incoming", r"\.csv$")]))
scheduler.run_forever()
