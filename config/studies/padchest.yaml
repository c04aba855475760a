# Pneumonia in PadChest (Bustos et al., Medical Image Analysis 2020). Needs a GPU.
# The stress test of Stammel et al.; docs/methods/stress.md lists our departures.
#   snakemake --cores N --configfile config/studies/padchest.yaml --config data_root=DIR
name: padchest
seed: 33

dataset:
  format: padchest
  root: data/padchest
  classes:
    other: ["*"]
    pneumonia: [pneumonia]
  attributes:
    scanner: {map: {PhilipsMedicalSystems: Philips, ImagingDynamicsCompanyLtd: IDC}}
  filters:
    - {column: Projection, keep: [PA]}
    - {column: Pediatric, drop: [PED]}
    - {column: age, min: 18}  # The flag above misses most children.
    - {column: PatientSex_DICOM, keep: [M, F]}
  image_size: 224
  full_scale: true
  split: {train: 0.72, val: 0.08, test: 0.2}

shifts:
  - {attribute: scanner, source: [Philips], target: [IDC]}
  - {attribute: scanner, source: [IDC], target: [Philips]}
  - {attribute: sex, source: [M], target: [F]}
  - {attribute: sex, source: [F], target: [M]}

models:
  - &model
    name: resnet50
    arch: resnet50
    pretrained: true
    seeds: [33, 34, 35]
    training:
      head_epochs: 5
      head_learning_rate: 0.0001
      epochs: 15
      learning_rate: 0.00001
      weight_decay: 0.0005
      batch_size: 64
      schedule: plateau
      monitor: auc
      augment: {flip: true, rotate: 5, shift: 0.15, scale: 0.1, brightness: 0.1, contrast: 0.1,
                blur: 2, erase: 0.5}
  - {<<: *model, name: densenet121, arch: densenet121}
  - {<<: *model, name: vit, arch: vit_base_patch16_224}

audits: [stress]

# The steps come to about 130 epochs.
generators:
  - {kind: hvae, prior: mediator, width: 32, steps: 500000, batch_size: 16, learning_rate: 0.001}

judge: &judge
  arch: resnet18
  pretrained: true
  training: {epochs: 3, batch_size: 64, learning_rate: 0.0001}

# The default sweeps hold the published gamma 1.7, contrast 1.7, brightness 1.5 and blur 1.5.
stress:
  label_judge: *judge
