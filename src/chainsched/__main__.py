from chainsched.cli import main

# A worker process imports the main module again.
if __name__ == "__main__":
    raise SystemExit(main())
