"""Each worker starts the scheduler once it has been forked, so --preload makes no difference."""

workers = 4


def post_worker_init(worker):
    from jobs import scheduler

    scheduler.start()


def worker_exit(server, worker):
    from jobs import scheduler

    scheduler.stop(timeout=20)  # within gunicorn's graceful_timeout
