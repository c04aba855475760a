# Loads the study, and checks it before any job starts.

import sys
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.settings.types import DeploymentMethod

HOME = Path(workflow.snakefile).parents[2]
sys.path.insert(0, str(HOME / "src"))

from shortcut_audit.core.errors import AuditError
from shortcut_audit.planning.choice import chosen_study
from shortcut_audit.planning.fingerprints import package_fingerprint
from shortcut_audit.planning.inputs import DatasetWatch
from shortcut_audit.planning.jobs import check_study, command_with, job

try:
    # The files are read again: Snakemake's reader would turn the label `No` into False.
    study = chosen_study(
        workflow.overwrite_configfiles,
        workflow.config_settings.config,
        HOME / "config" / "config.yaml",
    )
except AuditError as error:
    sys.exit(str(error))


pathvars:
    study=f"<results>/{study.name}",


wildcard_constraints:
    attribute="[^/]+",
    audit="review|stress|oodselect",
    generator="[^/]+",
    member="[^/]+",
    model="[^/]+",
    node="[^/]+",
    rates="[^/]+",
    seed=r"\d+",
    shard=r"\d+",
    shift="[^/]+",
    size=r"\d+",
    variant="[^/]+",


in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
command = command_with("python" if in_conda else sys.executable)
dataset_watch, anatomy_watch = (
    DatasetWatch(
        study.dataset.root, Path(workflow.pathvars.apply(records)), workflow.is_main_process
    )
    for records in ("<study>/data", "<study>/data/anatomy")
)


onstart:
    # The host that submits to a cluster need not have its GPUs.
    if not check_study(study, check_device=workflow.local_exec):
        raise WorkflowError("No job was started: see the message above.")
    dataset_watch.remember()
    anatomy_watch.remember()
