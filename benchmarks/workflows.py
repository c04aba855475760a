"""Runs studies through the command, and shrinks them for a tiny run."""

import yaml
from measuring import HOME, IS_TINY
from studies import RUN, run

# Just enough for every step of a training to be taken.
BRIEF_TRAINING = {"epochs": 1, "steps_per_epoch": 5}
BRIEF_NETWORK = {"width": 4, "training": BRIEF_TRAINING}
BRIEF_GENERATOR = {"width": 4, "steps": 5}
BRIEF_SECTIONS = {
    "judge": BRIEF_NETWORK,
    "predictor": BRIEF_NETWORK,
    "stress": {"label_judge": BRIEF_NETWORK},
    "review": {"images": 20, "heat_maps": 0, "generator": BRIEF_GENERATOR},
    "counterfactuals": {"composition_images": 2, "reversibility_images": 2, "minimality_steps": 5},
}
# The study with the fewest jobs that still trains a model and writes a report.
SHORTEST = {"audits": ["shortcut"], "shortcut": {"inject_p": [0, 100]}}


def shipped(name):
    return yaml.safe_load((HOME / f"config/studies/{name}.yaml").read_text())


def shrunk(study):
    """In a full run, the study as it is."""
    if not IS_TINY:
        return study
    study = study | {key: study.get(key, {}) | own for key, own in BRIEF_SECTIONS.items()}
    study["dataset"] = study["dataset"] | {"image_size": 32}
    if "phantom" in study["dataset"]:
        study["dataset"]["phantom"] = {"patients": 150}
    models = study.get("models", [{"name": "small"}])
    study["models"] = [own if "weights" in own else own | BRIEF_NETWORK for own in models]
    study["generators"] = [shrunk_generator(own) for own in study.get("generators", ["local"])]
    return study


def shrunk_generator(generator):
    generator = {"kind": generator} if isinstance(generator, str) else dict(generator)
    if generator["kind"] == "phantom":
        return generator
    if "fine_tuning" in generator:
        generator["fine_tuning"] = {"steps": 2, "batch_size": 4}
    if generator["kind"] == "flow":
        generator["solver_steps"] = 2
    return generator | BRIEF_GENERATOR


def written(folder, study):
    file = folder / f"{study['name']}.yaml"
    file.write_text(yaml.safe_dump(study, sort_keys=False))
    return file


def named(folder, name):
    """A shipped study on the command line. A tiny run gets a short version of it."""
    return written(folder, shrunk(shipped(name) | SHORTEST)) if IS_TINY else name


def run_study(folder, study, *targets):
    """Returns the folder of its results."""
    run([*RUN, written(folder, study).name, *targets], folder)
    return folder / "results" / study["name"]
