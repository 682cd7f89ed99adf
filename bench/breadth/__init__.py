"""The cases of the ``breadth`` section. To add one, give it a line in its module's ``CASES``."""
