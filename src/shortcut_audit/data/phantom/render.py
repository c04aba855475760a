"""Draws a case. The random draws are its noise, and never depend on sex, disease or scanner."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.phantom.cases import Case

Field = NDArray[np.float32]
SIZE = 128
ROWS, COLUMNS = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j].astype(np.float32)
SCANNER_TAGS = {
    "A": [".#.", "#.#", "###", "#.#", "#.#"],
    "B": ["##..###", "#.#..#.", "##...#.", "#....#.", "#....#."],
}


def render(case: Case) -> Image.Image:
    image = _scan(_attenuation(case), case)
    return Image.fromarray(np.round(255 * np.clip(image, 0, 1)).astype(np.uint8))


def _step(distance: Field, softness: float) -> Field:
    """Rises smoothly from 0 to 1 as `distance` turns positive."""
    return 0.5 + 0.5 * np.tanh(distance / softness)


def _ellipse(x: Field, y: Field, width: float, height: float, softness: float) -> Field:
    return _step(1 - np.hypot(x / width, y / height), softness)


def _attenuation(case: Case) -> Field:
    patient = np.random.default_rng(seed_for(case.seed, "anatomy", case.patient))
    visit = np.random.default_rng(seed_for(case.seed, "pose", case.patient, case.visit))
    build, length, heart_size, fat, rib_gap, dome = patient.normal(size=6).tolist()
    tilt, across, down, breath = visit.normal(size=4).tolist()
    side, benign, fluid = int(visit.choice([-1, 1])), visit.beta(1, 4), visit.beta(1.3, 2.4)
    # Healthy bases can be hazy too, so that mild disease cannot be told from health.
    severity = 0.6 * benign + 0.7 * fluid * (case.disease == "present")
    male = case.sex == "M"

    x = COLUMNS + 0.03 * tilt * ROWS + 0.025 * across
    y = ROWS - 0.03 * tilt * COLUMNS + 0.025 * down
    width = 0.72 + 0.06 * male + 0.03 * build
    out = np.abs(x) / width

    shoulders = _step(y + 0.9 - (0.2 if male else 0.3) * out**2, 0.04)
    trunk = _step(1.13 + 0.03 * fat + 0.35 * _step(-0.45 - y, 0.15) - out, 0.05)
    body = np.maximum(shoulders * trunk, _step(0.26 - np.abs(x), 0.04))

    base = 0.42 + 0.05 * length + 0.04 * breath + 0.025 * dome * np.sign(x)
    diaphragm = base + 0.75 * (out - 0.48) ** 2
    lungs = _ellipse(out - 0.53, y - 0.2, 0.43, 0.93, 0.06) * _step(diaphragm - y, 0.025)
    heart = _ellipse(x - 0.1, y - 0.26, 0.3 + 0.03 * heart_size, 0.3, 0.1)
    air = lungs * (1 - 0.85 * heart)
    # Fluid fills one lung from below and climbs its outer wall, as an effusion does.
    level = base + 0.13 - 0.45 * severity - 0.2 * out**3
    air = air * (1 - min(1.2 * severity, 0.9) * _step(y - level, 0.08) * (side * x > 0))

    ribs = _step(np.sin((y - 0.3 * (out - 0.35) ** 2) * (36 + 1.5 * rib_gap) + dome) - 0.3, 0.4)
    clavicles = _ellipse(out - 0.5, y + 0.56 + 0.14 * out, 0.45, 0.03, 0.4)
    spine = _step(0.075 - np.abs(x), 0.03) * (0.85 + 0.15 * np.sin(60 * y))
    vessels = gaussian_filter(patient.normal(size=(SIZE, SIZE)), (1.8, 1.2)) * (1.2 - out)
    breasts = _ellipse(out - 0.66, y - 0.17, 0.44, 0.27, 0.15) * (not male)

    tissue = 0.58 + 0.025 * fat + 0.1 * y - 0.16 * _step(out - 1.02, 0.1)
    bones = 0.07 * ribs * lungs + 0.12 * clavicles + 0.12 * spine
    return 0.04 + body * (tissue + bones + 0.09 * breasts + air * (0.3 * vessels - 0.42))


def _scan(attenuation: Field, case: Case) -> Field:
    rng = np.random.default_rng(seed_for(case.seed, "noise", case.patient, case.visit))
    image = np.clip(attenuation * (1 + 0.05 * rng.normal()), 0, 1)
    noise, lines = rng.normal(size=(SIZE, SIZE)), rng.normal(size=(SIZE, 1))
    if case.scanner == "A":
        image = image + 0.6 * (image - gaussian_filter(image, 1.5)) + 0.02 * noise
    else:
        grain = 0.11 * gaussian_filter(noise, 1.3) + 0.012 * lines
        image = 0.1 + 0.8 * gaussian_filter(image, 1.4) ** 0.75 + grain
    tag = np.array([[dot == "#" for dot in row] for row in SCANNER_TAGS[case.scanner]])
    rows, columns = np.nonzero(tag.repeat(2, axis=0).repeat(2, axis=1))
    image[rows + 4, columns + 4] = 0.95
    return image
