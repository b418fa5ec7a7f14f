"""The coordinates of the report's maps and charts. The template turns them into SVG, which its style sheet colours."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array
from ra_ngcf.geography import gazetteer

WIDTH, MAP_HEIGHT, CHART_HEIGHT = 340, 300, 170  # about a phone's pixels, so that text keeps its size there
KM_A_DEGREE = np.pi * earth.RADIUS_KM / 180
LEAST_KM, MOST_LABELS, LETTER_WIDTH, LINE_HEIGHT = 2, 9, 6.5, 16
LEFT, BOTTOM, MARGIN = 48, 24, 12  # of a chart, around its plot


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str


@dataclass(frozen=True)
class Map:
    """Around some points. The items draw its streets and shores, and the gazetteer names its places."""

    middle: Array
    km_a_pixel: float
    items: Array  # coordinates

    @classmethod
    def around(cls, points: Array, items: Array) -> Map:
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        north, east = np.ptp(points, axis=0) * KM_A_DEGREE * (1, np.cos(np.radians(middle[0])))
        return cls(middle, 1.25 * max(max(east, LEAST_KM) / WIDTH, north / MAP_HEIGHT), items)

    @property
    def place(self) -> str | None:
        return gazetteer.names(self.middle[None])[0]

    def pixels(self, points: Array) -> Array:
        """[points, x and y]."""
        down, across = ((points - self.middle) / self._degrees_a_pixel).T
        return np.column_stack([WIDTH / 2 + across, MAP_HEIGHT / 2 - down]).round(1)

    @property
    def ground(self) -> str:
        """A path with a dot for each item."""
        pixels = self.pixels(self.items)
        inside = ((pixels >= 0) & (pixels <= (WIDTH, MAP_HEIGHT))).all(axis=1)
        return "".join(f"M{x} {y}h0" for x, y in np.unique(pixels[inside] // 2 * 2, axis=0).astype(int))

    @property
    def labels(self) -> list[Label]:
        """As many as fit without touching each other or the edge."""
        reach, found = self._degrees_a_pixel * (MAP_HEIGHT / 2, WIDTH / 2), list[Label]()
        for name, point in gazetteer.largest_within(self.middle - reach, self.middle + reach):
            (x, y), half = self.pixels(point[None])[0], len(name) * LETTER_WIDTH / 2 + 4
            is_clear = all(
                abs(y - each.y) > LINE_HEIGHT or abs(x - each.x) > half + len(each.text) * LETTER_WIDTH / 2
                for each in found
            )
            if is_clear and half < x < WIDTH - half and LINE_HEIGHT < y < MAP_HEIGHT - 2 * LINE_HEIGHT:
                found.append(Label(x, y, name))
            if len(found) == MOST_LABELS:
                break
        return found

    @property
    def scale(self) -> Label:
        """`x` is the length of its bar."""
        km = float(f"{self.km_a_pixel * WIDTH / 5:.1g}")
        return Label(km / self.km_a_pixel, MAP_HEIGHT - 8, f"{km:,g} km")

    @property
    def _degrees_a_pixel(self) -> Array:
        return self.km_a_pixel / KM_A_DEGREE / np.array([1, max(np.cos(np.radians(self.middle[0])), 0.05)])


@dataclass(frozen=True)
class Chart:
    """One line, with the ends of both axes labelled."""

    points: list[tuple[float, float]]
    x_labels: list[Label]
    y_labels: list[Label]

    @classmethod
    def of(cls, xs: Array, ys: Array) -> Chart:
        low, high = min(0, ys.min()), max(ys.max(), 1e-9)
        across = LEFT + (xs - xs.min()) / max(np.ptp(xs), 1e-9) * (WIDTH - LEFT - MARGIN)
        down = MARGIN + (high - ys) / (high - low) * (CHART_HEIGHT - BOTTOM - MARGIN)
        x_labels = [Label(across[at], CHART_HEIGHT - 6, f"{xs[at]:,.0f}") for at in (0, -1)]
        y_labels = [
            Label(LEFT - 8, y + 4, f"{value:.2f}") for y, value in ((MARGIN, high), (CHART_HEIGHT - BOTTOM, low))
        ]
        return cls(list(zip(across.round(1), down.round(1), strict=True)), x_labels, y_labels)
