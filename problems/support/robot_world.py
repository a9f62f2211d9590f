"""The robot's world: its map, a simulator, and a drawing of paths through it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pgm_suite.errors import InputError
from pgm_suite.problems.support.corpus import Corpus, Names, Steps, names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAP = ["#ryb", "gbr#", "r#gy", "#gyb"]
"""The top row first. A # is blocked, and a letter is a square's colour."""
COLOUR_OF = {
    f"{x}:{y}": colour
    for y, row in enumerate(reversed(MAP), 1)
    for x, colour in enumerate(row, 1)
    if colour != "#"
}
MOMENTUM = 0.85
SENSOR_FAILURE = 0.1

_SQUARES = list(COLOUR_OF)
_MOVES = [(0, 1), (0, -1), (-1, 0), (1, 0)]
_PAINT = {"r": "#F2B0A0", "g": "#A9DCC3", "b": "#A8CDEB", "y": "#F7EE9E", "#": "#444444"}


def coordinates(squares: Names) -> NDArray[np.int64]:
    """The (x, y) of each square."""
    if strangers := set(squares) - set(_SQUARES):
        raise InputError(f"{min(strangers)!r} is not a square of the robot's world")
    points = np.array([[int(part) for part in square.split(":")] for square in _SQUARES])
    place = {square: number for number, square in enumerate(_SQUARES)}
    return points[[place[square] for square in squares]]


def simulate(momentum: float, walks: int = 200, steps: int = 200, seed: int = 0) -> Corpus:
    """Random walks, as many for testing as for training."""
    rng = np.random.default_rng(seed)
    return Corpus(_walk(momentum, walks, steps, rng), _walk(momentum, walks, steps, rng))


def draw_paths(paths: Mapping[str, Names]) -> "Figure":
    """Each path on a map of its own. Steps that differ from the first path stand out."""
    from matplotlib.colors import to_rgb

    from pgm_suite.plots.figures import COLOURS, INK, new_figure

    figure, first = new_figure(4 * len(paths), 4.2)
    first.remove()
    floor = np.array([[to_rgb(_PAINT[square]) for square in row] for row in MAP])
    truth = next(iter(paths.values()))
    for axes, (title, path) in zip(figure.subplots(1, len(paths)), paths.items(), strict=True):
        axes.imshow(floor, extent=(0.5, 4.5, 0.5, 4.5))
        points = coordinates(path) + _room_for_revisits(path)
        axes.plot(*points.T, color=INK, linewidth=0.9)
        for step, (x, y) in enumerate(points):
            fill, ink = ("white", INK) if path[step] == truth[step] else (COLOURS[5], "white")
            disc = {"boxstyle": "circle,pad=0.2", "facecolor": fill, "linewidth": 0.6}
            axes.text(x, y, str(step + 1), ha="center", va="center", size=8, color=ink, bbox=disc)
        axes.set(title=title, xticks=range(1, 5), yticks=range(1, 5))
        axes.tick_params(length=0)
    return figure


def _room_for_revisits(path: Names) -> NDArray[np.float64]:
    """Offsets that set the visits to a square around its centre."""
    same = path[:, None] == path
    visits = same.sum(axis=1)
    turn = 2 * np.pi * (np.tril(same).sum(axis=1) / visits + 1 / 8)
    radius = np.where(visits > 1, np.minimum(0.12 + 0.04 * visits, 0.34), 0)
    return np.asarray(radius[:, None] * np.column_stack([np.cos(turn), np.sin(turn)]))


def _walk(momentum: float, walks: int, steps: int, rng: np.random.Generator) -> Steps:
    """A move that succeeded is repeated with probability `momentum`; any other is random."""
    leads_to = np.array([[_after(square, move) for move in _MOVES] for square in _SQUARES])
    squares = np.empty((walks, steps), np.intp)
    squares[:, 0] = rng.integers(len(_SQUARES), size=walks)
    moves, moved = np.zeros(walks, np.intp), np.zeros(walks, np.bool_)
    for step in range(1, steps):
        repeats = moved & (rng.random(walks) < momentum)
        moves = np.where(repeats, moves, rng.integers(len(_MOVES), size=walks))
        squares[:, step] = leads_to[squares[:, step - 1], moves]
        moved = squares[:, step] != squares[:, step - 1]

    readings = names(COLOUR_OF.values())[squares.ravel()]
    fails = rng.random(len(readings)) < SENSOR_FAILURE
    readings[fails] = rng.choice(names("rgby"), fails.sum())
    return Steps(names(_SQUARES)[squares.ravel()], readings, [steps] * walks)


def _after(square: str, move: tuple[int, int]) -> int:
    x, y = map(int, square.split(":"))
    target = f"{x + move[0]}:{y + move[1]}"
    return _SQUARES.index(target if target in COLOUR_OF else square)
