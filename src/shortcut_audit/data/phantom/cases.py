"""The phantom's causal graph.

    sex -----> anatomy (per patient) --> image
    ward --+-> disease ----------------> image
           +-> scanner ----------------> image

The hidden ward ties the disease to the scanner, and neither causes the other. So the true
counterfactual of an image is the same case, with the same noise, rendered with one value changed.
"""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.config.dataset import Phantom

PREVALENCE = {"outpatient": 0.25, "inpatient": 0.6}
SHARE_ON_SCANNER_B = {"outpatient": 0.12, "inpatient": 0.88}


@dataclass(frozen=True)
class Case:
    seed: int
    patient: int
    visit: int
    sex: str
    disease: str
    scanner: str

    @property
    def path(self) -> str:
        return f"synthetic/{self.patient:06d}-{self.visit}"


def case_of(seed: int, patient: int, visit: int) -> Case:
    patient_rng = np.random.default_rng(seed_for(seed, "sex", patient))
    visit_rng = np.random.default_rng(seed_for(seed, "visit", patient, visit))
    ward = "inpatient" if visit_rng.random() < 0.45 else "outpatient"
    return Case(
        seed,
        patient,
        visit,
        sex="F" if patient_rng.random() < 0.5 else "M",
        disease="present" if visit_rng.random() < PREVALENCE[ward] else "absent",
        scanner="B" if visit_rng.random() < SHARE_ON_SCANNER_B[ward] else "A",
    )


def case_at(path: str, seed: int) -> Case:
    patient, visit = path.removeprefix("synthetic/").split("-")
    return case_of(seed, int(patient), int(visit))


def phantom_table(phantom: Phantom) -> pd.DataFrame:
    rng = np.random.default_rng(seed_for(phantom.seed, "visits"))
    visits = rng.choice([1, 2, 3], size=phantom.patients, p=[0.75, 0.18, 0.07])
    cases = [
        case_of(phantom.seed, patient, visit)
        for patient, count in enumerate(visits.tolist())
        for visit in range(count)
    ]
    return pd.DataFrame([{**asdict(case), "path": case.path} for case in cases]).astype("str")
