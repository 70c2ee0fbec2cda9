"""A simulated March of batch.toml, in a copy of it. The programs really run."""

import shutil
from datetime import date, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from chainsched import config
from chainsched.testing import simulate

MARCH, APRIL = date(2027, 3, 1), date(2027, 4, 1)
BAD_DAY = date(2027, 3, 10)


def test_march(tmp_path):
    for name in ("bookings", "ledger", "incoming", "rates", "reports"):
        (tmp_path / name).mkdir()
    scheduler = config.load(shutil.copy(Path(__file__).with_name("batch.toml"), tmp_path))

    def book(day):
        (tmp_path / f"bookings/{day}.csv").write_text("sales,100\n")

    def reports():
        return {path.stem: path.read_text() for path in tmp_path.glob("reports/2027-03-*")}

    with simulate(scheduler, start=datetime(2027, 3, 1, 12)) as sim:
        for day in (MARCH + timedelta(days) for days in range(31)):
            if day != BAD_DAY:
                book(day)
            (tmp_path / f"incoming/{day}.csv").write_text("USD,1.1\n")
            (tmp_path / f"incoming/{day}.csv.done").touch()
            sim.advance(days=1)

            if day == BAD_DAY:  # its ledger has failed, its report waits, and the alert has said so
                failed = [run.entry for run in sim.runs if run.outcome == "failed"]
                assert failed == ["ledger", "late:report"]
                assert f"ledger-{day}" in scheduler.orders.get("report", f"report-{day}").explain()
                book(day)
                scheduler.run_now("ledger", due=day)
                sim.advance(minutes=1)
                assert str(day) in reports()

        assert len(reports()) == 21
        assert (tmp_path / "reports/2027-03.csv").read_text().count("sales") == 21

        # The rates were wrong all month.
        for path in tmp_path.glob("rates/*.csv"):
            path.write_text("USD,1.2\n")
        assert scheduler.backfill("report", since=MARCH, until=APRIL) == []
        assert len(scheduler.backfill("report", since=MARCH, until=APRIL, rerun=True)) == 21
        sim.advance(hours=1)
        assert set(reports().values()) == {"sales,100\nUSD,1.2\n"}


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        test_march(Path(folder))
    print("March has 21 reports, each made twice")
