# The brain MRI graph of Melistas et al. (NeurIPS 2024) on ADNI, whose data needs an agreement. It
# needs a GPU, and the `perceptual` extra.
#   snakemake --cores 8 --configfile config/studies/adni.yaml --config data_root=DIR
name: adni

dataset:
  format: adni
  root: data/adni
  # No classifier is trained, so the label only balances the split.
  columns: {label: PTGENDER}
  filters:
    - {column: slice, min: 10, max: 19, reason: not one of the ten central slices}
    - {attribute: brain_volume, drop: [""], reason: no volumes at this visit}
    - {attribute: ventricle_volume, drop: [""], reason: no volumes at this visit}
  window: 192
  image_size: 192
  split: {train: 0.7, val: 0.15, test: 0.15}

audits: [counterfactuals]

graph:
  apoe: {image: false}
  age: {kind: continuous, image: false}
  sex: {kind: binary, attribute: label, image: false}
  brain_volume: {kind: continuous, parents: [apoe, age, sex]}
  ventricle_volume: {kind: continuous, parents: [age, brain_volume]}
  slice: categorical

generators:
  - &shared {kind: vae, width: 32, steps: 50000, learning_rate: 0.001, temperature: 0.1}
  - {<<: *shared, kind: hvae}
  - {<<: *shared, kind: gan, learning_rate: 0.0001, latents: 512, temperature: 0}
  - {<<: *shared, kind: flow, temperature: 0}

judge:
  arch: resnet18
  training: {epochs: 30, learning_rate: 0.001}

counterfactuals: {inception: true, lpips: true, minimality_steps: 10000}
