"""Side-by-side measurements against other schedulers. Run them with `nox -s bench`."""
