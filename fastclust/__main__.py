"""``python -m fastclust`` is the ``fastclust`` command."""

from fastclust.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
