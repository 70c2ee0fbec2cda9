"""Runs a chain's steps on a local Dask cluster. Needs `pip install distributed`."""

import os
from math import isqrt

from distributed import Client, LocalCluster

from chainsched import ExecutorService, JobChain, Scheduler, TaskContext


def count_primes(context: TaskContext) -> None:
    numbers = range(2, context.params["below"])
    primes = sum(all(n % d for d in range(2, isqrt(n) + 1)) for n in numbers)
    context.payload = {"primes": primes, "process": os.getpid()}


def main() -> None:
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
        Scheduler(service=ExecutorService(client.get_executor(), max_workers=2)) as scheduler,
    ):
        scheduler.register(JobChain.of("primes", count_primes))
        orders = [scheduler.orders.add("primes", params={"below": 10**n}) for n in range(2, 6)]
        for order in orders:
            done = order.wait(timeout=60)
            print(f"below {done.params['below']:,}: {done.status}, {done.payload}")


if __name__ == "__main__":
    main()
