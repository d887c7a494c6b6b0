"""The change gate on synthetic scenes. Positions and sizes are in the pixels of a 1080p camera."""

import io
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import av
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from wat_pipeline.watching.gate import THUMBNAIL_SIZE, ChangeGate

Scene = NDArray[Any]  # a thumbnail before noise and rounding
Colour = tuple[float, float, float] | NDArray[Any]

WIDTH, HEIGHT = THUMBNAIL_SIZE
CELL = 1920 // WIDTH
LEARNING = 30  # frames in which foliage or a clock may still open the gate
DARK_COAT, RED_COAT = (30, 30, 40), (150, 40, 40)


class Camera:
    """Shows scenes to a gate through a sensor with noise of `sigma` levels, in grains of `grain` pixels."""

    def __init__(self, gate: ChangeGate | None = None, sigma: float = 4, grain: int = 1) -> None:
        self.gate = gate or ChangeGate()
        self._sigma = sigma * grain / CELL
        self._random = np.random.default_rng(0)

    def capture(self, scene: Scene) -> NDArray[np.uint8]:
        noise = self._random.standard_normal(scene.shape, np.float32) * self._sigma
        return (scene + noise).round().clip(0, 255).astype(np.uint8)

    def admits(self, scene: Scene) -> bool:
        return self.gate.admits(self.capture(scene))

    def admitted(self, scenes: Iterable[Scene]) -> list[int]:
        return [second for second, scene in enumerate(scenes) if self.admits(scene)]


def shrink(picture: Image.Image, size: tuple[int, int] = THUMBNAIL_SIZE) -> Scene:
    return np.asarray(picture.resize(size, Image.Resampling.BOX), np.float32)


def texture(seed: int, size: tuple[int, int], grain: int, low: Colour, high: Colour) -> Image.Image:
    shares = np.random.default_rng(seed).random((size[1] // grain, size[0] // grain, 1))
    colours = np.add(low, shares * np.subtract(high, low)).astype(np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


@cache
def yard_picture(seed: int = 0) -> Image.Image:
    """Mottled ground under a row of buildings and a burnt-out sky, at a third of 1080p."""
    picture = texture(seed, (640, 360), 20, (95, 100, 90), (140, 135, 125))
    draw, random = ImageDraw.Draw(picture), np.random.default_rng(seed)
    draw.rectangle((0, 0, 640, 40), fill="white")
    for left in range(0, 640, 53):
        top, bottom = random.integers(10, 40), random.integers(90, 130)
        draw.rectangle((left, top, left + 45, bottom), fill=tuple(random.integers(30, 220, 3)))
    return picture


@cache
def yard(seed: int = 0) -> Scene:
    return shrink(yard_picture(seed))


def flat(colour: Colour) -> Scene:
    return np.full((HEIGHT, WIDTH, 3), colour, np.float32)


def paint(scene: Scene, x: float, y: float, size: tuple[int, int], colour: Colour) -> Scene:
    """The scene with a box in it, which tints each cell by the share that it covers."""

    def cover(start: float, length: int, cells: int) -> Scene:
        return np.diff(np.clip(np.arange(cells + 1) * CELL, start, start + length)) / CELL

    share = np.outer(cover(y, size[1], HEIGHT), cover(x, size[0], WIDTH))[..., None]
    return scene + share * (colour - scene)


@cache
def windy_yard(second: int) -> Scene:
    """The yard with a hedge, 600 px by 450, whose leaves sway by up to 9 px in gusts."""
    leaves = np.asarray(texture(1, (240, 180), 4, (15, 40, 10), (105, 180, 80)))
    y, x = np.mgrid[10:160, 10:210]
    sway = (2 + np.sin(second / 4)) * np.sin(second * 2.1 + y / 17 + x / 40)
    hedge = leaves[y + (sway / 2).round().astype(int), x + sway.round().astype(int)]
    scene = yard().copy()
    scene[30:60, :40] = shrink(Image.fromarray(hedge), (40, 30))
    return scene


def clocked_yard(second: int) -> Scene:
    """The yard with a clock 36 px high, white on black."""
    strip = Image.new("RGB", (300, 45))
    text = f"12:{second // 60:02}:{second % 60:02}"
    ImageDraw.Draw(strip).text((8, 0), text, fill="white", font=ImageFont.load_default(36))
    scene = yard().copy()
    scene[67:70, 2:22] = shrink(strip, (20, 3))
    return scene


def shaken_yard(second: int) -> Scene:
    x, y = np.random.default_rng(second).uniform(-0.5, 0.5, 2)  # up to 1.5 px of 1080p
    view = (2 + x, 2 + y, 638 + x, 358 + y)
    return shrink(yard_picture().resize((640, 360), Image.Resampling.BILINEAR, view))


def crowded_yard(second: int, walkers: int = 12) -> Scene:
    random, scene = np.random.default_rng(second), yard()
    for _ in range(walkers):
        scene = paint(scene, random.uniform(0, 1880), 700, (40, 100), random.uniform(20, 220, 3))
    return scene


# What must pass


@pytest.mark.parametrize("after", [1, 2, 20])
@pytest.mark.parametrize(("sigma", "grain", "contrast"), [(2, 1, 20), (12, 1, 35), (12, 4, 70)])
def test_a_distant_person_is_seen_to_come_and_go(after: int, sigma: int, grain: int, contrast: int) -> None:
    x, y = 909, 712  # split evenly between two columns of cells, where it shows least
    person = paint(yard(), x, y, (12, 30), yard()[y // CELL + 1, x // CELL] - contrast)
    scenes = [yard()] * after + [person] * 3 + [yard()] * 3
    assert Camera(sigma=sigma, grain=grain).admitted(scenes) == [0, after, after + 3]


def test_a_large_faint_shape_is_seen_through_heavy_noise() -> None:
    shape = yard() + paint(flat((0, 0, 0)), 900, 600, (120, 240), (-9, -9, -9))
    assert Camera(sigma=12, grain=4).admitted([yard()] * 10 + [shape]) == [0, 10]


@pytest.mark.parametrize(
    "colours",
    [
        [(255, 0, 0), (0, 130, 0), (0, 0, 255)],
        [(150, 105, 120), (105, 128, 120), (120, 113, 156)],
        [(0, 0, 0), (255, 255, 255), (128, 128, 128)],
    ],
    ids=["vivid", "pale at equal brightness", "greys"],
)
def test_each_colour_of_a_flat_picture_is_admitted_once(colours: list[Colour]) -> None:
    assert Camera(sigma=0).admitted(flat(colour) for colour in colours for _ in range(2)) == [0, 2, 4]


def test_a_small_thing_changes_colour_at_equal_brightness() -> None:
    red, green = (paint(yard(), 900, 700, (20, 30), colour) for colour in [(160, 80, 100), (60, 131, 100)])
    assert Camera().admitted([red] * 5 + [green] * 2) == [0, 5]


def test_the_whole_scene_changes_colour_at_equal_brightness() -> None:
    assert Camera().admitted([yard()] * 5 + [yard() * (1.2, 0.9, 1)] * 2) == [0, 5]


@pytest.mark.parametrize(("lit", "unlit"), [(1, 0.1), (1, 0.7), (0.2, 0.1)])
def test_a_light_goes_off_and_on(lit: float, unlit: float) -> None:
    assert Camera().admitted(yard() * gain for gain in [lit] * 3 + [unlit] * 3 + [lit] * 3) == [0, 3, 6]


def test_a_slow_change_is_admitted_as_it_adds_up() -> None:
    puddle = paint(flat((0, 0, 0)), 900, 700, (90, 60), (-1, -1, -1))
    admitted = Camera().admitted(yard() + puddle * second / 4 for second in range(120))
    assert 4 <= len(admitted) <= 8


@pytest.mark.parametrize("walkers", [4, 30])
def test_minutes_of_traffic_do_not_blind_the_gate(walkers: int) -> None:
    camera = Camera()
    assert len(camera.admitted(crowded_yard(second, walkers) for second in range(180))) == 180
    bag = paint(yard(), 900, 760, (25, 25), DARK_COAT)
    assert camera.admitted([yard(), bag, bag]) == [0, 1]


def test_a_small_event_right_after_a_cut_is_seen_where_foliage_was() -> None:
    camera = Camera()
    camera.admitted(windy_yard(second) for second in range(LEARNING))
    person = paint(yard(1), 300, 700, (12, 30), (80, 80, 80))
    assert camera.admitted([yard(1), person, person]) == [0, 1]


@pytest.mark.parametrize(("coat", "least_seen"), [(RED_COAT, 7), (DARK_COAT, 4)])
def test_a_person_crosses_in_front_of_foliage(coat: Colour, least_seen: int) -> None:
    camera = Camera()
    camera.admitted(windy_yard(second) for second in range(60))
    crossing = [paint(windy_yard(60 + step), 50 + 70 * step, 620, (30, 80), coat) for step in range(7)]
    assert len(camera.admitted(crossing)) >= least_seen


@pytest.mark.parametrize("restless", [windy_yard, clocked_yard, shaken_yard])
def test_a_distant_person_is_seen_beside_a_nuisance(restless: Callable[[int], Scene]) -> None:
    camera = Camera()
    camera.admitted(restless(second) for second in range(45))
    assert camera.admits(paint(restless(45), 1209, 712, (12, 30), (70, 70, 70)))


def test_a_place_regains_its_sensitivity_when_the_wind_drops() -> None:
    camera = Camera()
    camera.admitted([windy_yard(second) for second in range(LEARNING)] + [windy_yard(0)] * 15)
    assert camera.admits(windy_yard(0) + paint(flat((0, 0, 0)), 300, 600, (12, 30), (20, 20, 20)))


@pytest.mark.parametrize(
    "scene_at",
    [
        lambda second: shrink(texture(second, THUMBNAIL_SIZE, 4, (90, 90, 90), (160, 160, 160))),
        lambda second: flat((60 + second % 3 * 50, 200 - second % 4 * 40, 100)),
        lambda second: np.roll(yard(), 4 * second, axis=1),
        lambda second: paint(yard(), 300 + second % 2 * 200, 600, (150, 300), DARK_COAT),
        lambda second: paint(yard(), 25 * second, 700, (12, 30), DARK_COAT),
    ],
    ids=["slides", "colours", "pan", "to and fro", "distant walker"],
)
def test_every_frame_of_a_changing_sequence_is_admitted(scene_at: Callable[[int], Scene]) -> None:
    assert Camera().admitted(scene_at(second) for second in range(60)) == list(range(60))


# What must not keep it open


@pytest.mark.parametrize(("sigma", "grain"), [(0, 1), (2, 1), (12, 1), (6, 4), (12, 4)])
@pytest.mark.parametrize("light", [1, 0.2])
def test_sensor_noise_is_skipped(sigma: int, grain: int, light: float) -> None:
    assert Camera(sigma=sigma, grain=grain).admitted([yard() * light] * 40) == [0]


@pytest.fixture(scope="module")
def noisy_pictures() -> list[Image.Image]:
    still = np.asarray(yard_picture(), np.float32)
    noise = np.random.default_rng(0).standard_normal((400, 680, 3), np.float32) * 4
    frames = (still + noise[at * 7 % 40 :, at:][:360, :640] for at in range(24))
    return [Image.fromarray(frame.clip(0, 255).astype(np.uint8)) for frame in frames]


def test_jpeg_artefacts_are_skipped(noisy_pictures: list[Image.Image]) -> None:
    def compressed(picture: Image.Image, quality: int) -> Scene:
        picture.save(file := io.BytesIO(), "JPEG", quality=quality)
        return shrink(Image.open(file))

    scenes = (compressed(picture, 60 + second % 3 * 10) for second, picture in enumerate(noisy_pictures))
    assert Camera(sigma=0).admitted(scenes) in ([0], [0, 1])  # the first change of quality may pass


def test_h264_keyframe_pulsing_is_skipped(noisy_pictures: list[Image.Image]) -> None:
    with av.open(file := io.BytesIO(), "w", format="mp4") as video:
        stream = video.add_stream("libx264", 25, {"crf": "26", "g": "5", "preset": "veryfast", "threads": "1"})
        stream.width, stream.height = noisy_pictures[0].size
        for picture in noisy_pictures:
            video.mux(stream.encode(av.VideoFrame.from_image(picture)))
        video.mux(stream.encode())
    file.seek(0)
    with av.open(file, "r") as video:
        assert Camera(sigma=0).admitted(shrink(frame.to_image()) for frame in video.decode(video=0)) == [0]


DRIFTS: dict[str, Callable[[int], Scene]] = {
    "gain": lambda second: yard() * (1 + second / 500),
    "offset": lambda second: yard() + second / 5,
    "white balance": lambda second: yard() * (1 + second / 1500, 1, 1 - second / 1500),
    "exposure steps": lambda second: yard() * (1 + 0.05 * (second // 7 % 3)),
}


@pytest.mark.parametrize("drift", DRIFTS)
def test_drift_is_skipped_and_hides_nobody(drift: str) -> None:
    camera = Camera()
    assert camera.admitted(DRIFTS[drift](second) for second in range(60)) == [0]
    assert camera.admits(DRIFTS[drift](60) + paint(flat((0, 0, 0)), 909, 712, (12, 30), (-25, -25, -25)))


@pytest.mark.parametrize("restless", [windy_yard, clocked_yard, shaken_yard])
def test_a_nuisance_is_learnt(restless: Callable[[int], Scene]) -> None:
    admitted = Camera().admitted(restless(second) for second in range(LEARNING + 60))
    assert sum(second >= LEARNING for second in admitted) <= 3


# Masks, force and checkpoints


def test_ignored_rectangles_are_never_compared() -> None:
    camera = Camera(ChangeGate(ignore=[(0, 0, 0.701, 1), (0.9, 0.9, 1, 1)]))
    hidden = [paint(yard(), 0, 0, (1345, 1080), (level, 0, 0)) for level in (0, 250, 100)]
    hidden.append(paint(yard(), 1800, 1000, (40, 60), DARK_COAT))
    assert camera.admitted([*hidden, paint(yard(), 1500, 700, (12, 30), DARK_COAT)]) == [0, 4]


def test_a_wholly_ignored_picture_admits_only_its_first_frame_and_forced_ones() -> None:
    camera = Camera(ChangeGate(ignore=[(0, 0, 1, 1)]))
    assert camera.admitted([yard(), yard(1)]) == [0]
    assert camera.gate.admits(camera.capture(yard()), force=True)


def test_a_forced_frame_becomes_the_reference() -> None:
    camera = Camera()
    camera.admits(yard())
    assert camera.gate.admits(camera.capture(yard() * 0.9), force=True)
    assert camera.admitted([yard() * 0.8, yard() * 0.7]) == [1]


def test_the_gate_shares_no_memory_with_its_caller() -> None:
    camera = Camera()
    thumbnail = camera.capture(yard())
    camera.gate.admits(thumbnail)
    camera.gate.restore(restored := camera.gate.state())
    for array in (thumbnail, *restored.values(), *camera.gate.state().values()):
        array.fill(0)
    assert not camera.admits(yard())


SHOTS: list[Callable[[int], Scene]] = [
    windy_yard,
    clocked_yard,
    crowded_yard,
    DRIFTS["gain"],
    lambda _: yard(1),
]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(SHOTS), st.integers(1, 15), st.booleans()), max_size=4), st.data())
def test_a_restored_gate_decides_as_an_undisturbed_one(
    shots: list[tuple[Callable[[int], Scene], int, bool]], data: st.DataObject
) -> None:
    camera, restored = Camera(), ChangeGate()
    for scene_at, seconds, after_gap in shots:
        for second in range(seconds):
            if data.draw(st.booleans()):
                checkpoint = safetensors.numpy.save(restored.state())
                restored = ChangeGate()
                restored.restore(safetensors.numpy.load(checkpoint))
            thumbnail, force = camera.capture(scene_at(second)), after_gap and second == 0
            assert restored.admits(thumbnail, force=force) == camera.gate.admits(thumbnail, force=force)
    np.testing.assert_equal(restored.state(), camera.gate.state())


def test_the_state_is_empty_at_first_and_then_small() -> None:
    camera = Camera()
    assert camera.gate.state() == {}
    camera.admitted([yard(), windy_yard(0), windy_yard(1)])
    assert all(array.flags.c_contiguous for array in camera.gate.state().values())
    assert len(safetensors.numpy.save(camera.gate.state())) < 80_000


@pytest.mark.parametrize(
    "alter",
    [
        lambda state: {name: array[:, ::2] for name, array in state.items()},
        lambda state: {name: array.astype(np.float32) for name, array in state.items()},
        lambda state: dict(list(state.items())[1:]),
    ],
    ids=["shape", "type", "names"],
)
def test_a_state_from_another_release_starts_the_gate_afresh(alter: Callable[[Any], Any]) -> None:
    camera = Camera()
    camera.admits(yard())
    camera.gate.restore(alter(camera.gate.state()))
    assert camera.admitted([yard(), yard()]) == [0]
