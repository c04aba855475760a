"""How fast does the case browser open and filter 100,000 cases, and how large is their report?"""

import time

import numpy as np
import pandas as pd
from browsing import launched, opened, widths_of
from measuring import HOME, main, seconds, size, tell
from playwright.sync_api import expect
from scipy.special import expit

from shortcut_audit.api import audit_predictions, load_study
from shortcut_audit.audits.protocol import Context
from shortcut_audit.audits.review.cases import cases_table
from shortcut_audit.core.tasks import with_complement
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.report.browser import Browser

CASES = size(100_000, 2000)
SIDE = 64  # A study's default.
# It returns the seconds until the frame after the change has been drawn.
TIMED = """([selector, value]) => {
  const start = performance.now(), control = document.querySelector(selector);
  control.value = value;
  control.dispatchEvent(new Event(control.tagName === "SELECT" ? "change" : "input"));
  const drawn = new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return drawn.then(() => (performance.now() - start) / 1000);
}"""
WAITING = "#cases img:not([src])"
CHANGES = [
    ("[name='by:site']", "site 3"),
    ("[name='by:sex']", "F"),
    ("[name=outcome]", "false positive"),
    ("[name='by:site']", ""),
    ("[name=sort]", "lowest score first"),
    ("#threshold", "0.3"),
    ("[name='by:sex']", ""),
    ("[name=outcome]", ""),
]


def write(folder):
    random, ids = np.random.default_rng(0), pd.Series(range(CASES)).astype(str)
    labels = pd.Series(random.random(CASES) < 0.3).astype("Int64")
    samples = pd.DataFrame({"sample_id": ids, "path": "train/patient" + ids + "/study1/view1.png"})
    samples = samples.assign(
        label=labels, class_name=labels.astype("str"), group_id=ids, split="test"
    )
    attributes = {"site": [f"site {n}" for n in range(12)], "sex": ["F", "M"], "age": range(18, 90)}
    for name, values in attributes.items():
        samples[name] = random.choice(values, CASES).astype(str)
    scores = expit(2 * labels.to_numpy(float) - 1 + random.normal(size=CASES))
    summary = pd.DataFrame({"task": [None], "threshold": 0.5})
    cases = cases_table(Cohort(samples), Classifier("model", with_complement(scores)), summary)
    images = np.tile(
        random.integers(256, size=(1000, 1, SIDE, SIDE), dtype=np.uint8), (CASES // 1000, 1, 1, 1)
    )
    result = audit_predictions(cases, "label", "score", list(attributes))
    result.save(folder / "report.html")
    study = load_study(HOME / "config/studies/smoke.yaml")
    Browser(Context(study, Cohort(samples, images), result), cases).save(folder / "cases.html")


def measure(folder):
    print(f"Writing both pages takes {seconds(write, folder):.0f} s.")
    with launched() as browser:
        start = time.perf_counter()
        with opened(browser, folder / "cases.html") as page:
            widths_of(page)
            opening = time.perf_counter() - start
            assert page.inner_text("#count").startswith(f"{CASES:,} of")
            times, pictures = [], []
            for change in CHANGES:
                pictures.append(seconds(expect(page.locator(WAITING)).to_have_count, 0))
                times.append(page.evaluate(TIMED, list(change)))
    print("Seconds for each change:", np.round(times, 2))
    print("And then until all its pictures show:", np.round(pictures[1:], 2))
    tell("Seconds to open 100,000 cases", opening, most=3, form=".1f")
    tell("Seconds to filter them", max(times), most=0.2)
    tell("Their report, in MB", (folder / "report.html").stat().st_size / 1e6, most=10)


if __name__ == "__main__":
    main(measure)
