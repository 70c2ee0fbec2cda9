"""Large crontabs and hot folders: the time to load them, and what watching them costs."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row, best_of
from chainsched import Scheduler, config

SETTLING, IDLE = 15, 20

JOB = """<?xml version="1.0" encoding="ISO-8859-1"?>
<job title="Job {0}" stop_on_error="no">
  <params><param name="number" value="{0}"/></params>
  <script language="shell">echo {0}</script>
  <run_time><date date="2099-01-01"><period single_start="{1:02}:{2:02}"/></date></run_time>
</job>
"""
CHAIN = """<job_chain>
  <job_chain_node state="only" job="job{0}"/>
  <job_chain_node.end state="done"/>
</job_chain>
"""
ORDER = '<order><run_time><at at="2099-01-01 {1:02}:{2:02}"/></run_time></order>'


def crontab(folder, count):
    path = folder / "jobs.crontab"
    path.write_text("".join(f"{n % 60} {n % 24} 29 2 * echo {n}\n" for n in range(count)))

    def load():
        scheduler = Scheduler()
        scheduler.schedule_file(path)
        return scheduler

    return load


def hot_folder(folder, count):
    """Three jobs, a chain and an order in each five files, and 100 files in each folder."""
    for n in range(count):
        first = n - n % 5
        others = {3: (f"chain{first}.job_chain", CHAIN), 4: (f"chain{first},daily.order", ORDER)}
        name, text = others.get(n % 5, (f"job{n}.job", JOB))
        path = folder / str(n // 100) / f"{name}.xml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text.format(first if text is CHAIN else n, n % 24, n % 60))
    return lambda: config.load(folder)


def idle_percent(scheduler):
    with scheduler:
        time.sleep(SETTLING)  # a fresh file is read again until its time stamp can be trusted
        used, began = time.process_time(), time.monotonic()
        time.sleep(IDLE)
        return 100 * (time.process_time() - used) / (time.monotonic() - began)


def rows():
    for write, count, what in [(crontab, 10_000, "crontab lines"), (hot_folder, 5000, "XML files")]:
        with TemporaryDirectory() as large, TemporaryDirectory() as small:
            load, tenth = write(Path(large), count), count // 10
            many = best_of(load, 3) / count * 1e6
            few = best_of(write(Path(small), tenth), 3) / tenth * 1e6
            yield Row(f"load {count:,} {what}", many, few, f"{tenth:,}", "µs each", 0.5)
            idle = idle_percent(load())
            yield Row(f"watch {count:,} {what}", idle, 1, "the budget", "% of a core", 1)
