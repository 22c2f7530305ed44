"""An animation of one arena, seen from above."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageDraw

from sparring_envs.practice.game import Scene
from sparring_envs.practice.replicas.physics import TICK, Arenas, Shape
from sparring_envs.practice.replicas.replica import Replica
from sparring_envs.practice.team_scene import TeamScene

_SECONDS = 12
_TICKS_A_FRAME = 2
_PIXELS = 360
_FLOOR, _NOSE = "#f2efe6", "black"
_COLOURS = {"wall": "#6b7280", "stone": "#a8a29e", "agent": "#2563eb", "goal": "#4ade80", "ball": "#ea580c"}
_COLOURS |= {"blue": "#2563eb", "blue goal": "#93c5fd", "purple": "#9333ea", "purple goal": "#d8b4fe"}
_COLOURS |= {"O cue": "#f59e0b", "O goal": "#f59e0b", "X cue": "#dc2626", "X goal": "#dc2626"}
_COLOURS |= {"switch off": "#dc2626", "switch on": "#15803d", "dragon": "#15803d", "key": "#ca8a04", "lock": "#ca8a04"}
_BLOCK = "#b45309"
_CORNERS = (1, 1), (1, -1), (-1, -1), (-1, 1)


@contextmanager
def recording(scene: Scene, path: Path) -> Iterator[None]:
    """Writes a GIF of a replica's last seconds when the block ends. A path that cannot be written fails at once."""
    assert isinstance(scene, TeamScene) and isinstance(scene.match, Replica)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.open("ab").close()
    animation = Animation(scene.match.floor, scene.match.players)
    scene.match.on_tick = animation.keep
    try:
        yield
    finally:
        animation.save(path)


class Animation:
    """Keeps the last seconds of the first arena, and draws them only when it is saved."""

    def __init__(self, floor: complex, players: int) -> None:
        self._corner = floor / 2 + 1 + 1j
        self._players = players
        self._scale = _PIXELS / (2 * max(self._corner.real, self._corner.imag))
        self._ticks: deque[list[tuple[Shape, complex, complex, bool]]] = deque(maxlen=round(_SECONDS / TICK))

    def keep(self, arenas: Arenas) -> None:
        columns = (each[0].tolist() for each in (arenas.position, arenas.heading, arenas.present))
        self._ticks.append(list(zip(arenas.shapes, *columns, strict=True)))

    def save(self, path: Path) -> None:
        frames = [self._draw(tick) for tick in list(self._ticks)[::_TICKS_A_FRAME]]
        if frames:
            milliseconds = round(1000 * TICK * _TICKS_A_FRAME)
            frames[0].save(path, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)

    def _draw(self, tick: list[tuple[Shape, complex, complex, bool]]) -> Image.Image:
        image = Image.new("RGB", self._pixel(self._corner.conjugate()), _FLOOR)
        draw = ImageDraw.Draw(image)
        for index, (shape, position, heading, present) in reversed(list(enumerate(tick))):
            if not present:
                continue
            colour = _COLOURS.get(shape.tag, _BLOCK)
            if shape.radius:
                reach = shape.radius * (1 - 1j)
                draw.ellipse([self._pixel(position - reach), self._pixel(position + reach)], colour)
            else:
                corners = (complex(x * shape.size.real, z * shape.size.imag) / 2 for x, z in _CORNERS)
                draw.polygon([self._pixel(position + heading * each) for each in corners], colour)
            if index < self._players:
                draw.line([self._pixel(position), self._pixel(position + 1.2j * heading)], _NOSE, 2)
        return image

    def _pixel(self, place: complex) -> tuple[int, int]:
        x, y = self._corner.real + place.real, self._corner.imag - place.imag
        return round(x * self._scale), round(y * self._scale)
