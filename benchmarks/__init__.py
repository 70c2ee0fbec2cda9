"""Side-by-side measurements against other schedulers. Run them with `nox -s bench`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # whose servers import each other
