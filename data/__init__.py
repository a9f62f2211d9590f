"""The small samples that the problems run on by default."""

from pathlib import Path

FOLDER = Path(__file__).parent
