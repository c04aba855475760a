# Breast density in EMBED (Jeong et al., Radiology: Artificial Intelligence 2023). Needs a GPU.
# The stress test of Stammel et al.; docs/methods/stress.md lists our departures.
#   snakemake --cores N --configfile config/studies/embed.yaml --config data_root=DIR
name: embed
seed: 33

dataset:
  format: embed
  root: data/embed
  classes: {A: [A], B: [B], C: [C], D: [D]}
  filters:
    - {column: FinalImageType, keep: [2D]}
  image_size: 224
  full_scale: true
  largest_region: true
  split: {train: 0.75, val: 0.03, test: 0.22}

shifts:
  - {attribute: scanner, source: [Selenia Dimensions], target: [Senograph 2000D], name: senograph}
  - {attribute: scanner, source: [Selenia Dimensions], target: [Lorad Selenia], name: lorad}
  - {attribute: scanner, source: [Selenia Dimensions], target: [Clearview CSm], name: clearview}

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
      augment: {flip: true, rotate: 15, shift: 0.15, scale: 0.1, brightness: 0.3, contrast: 0.3,
                blur: 2, erase: 0.5}
  - {<<: *model, name: densenet121, arch: densenet121}
  - {<<: *model, name: vit, arch: vit_base_patch16_224}

audits: [stress]

# The steps come to about 30 epochs.
generators:
  - {kind: hvae, prior: mediator, width: 32, steps: 420000, batch_size: 16, learning_rate: 0.001,
     fine_tuning: {steps: 5000, batch_size: 16, learning_rate: 0.0001}}

judge: &judge
  arch: resnet18
  pretrained: true
  training: {epochs: 3, batch_size: 64, learning_rate: 0.0001}

predictor: *judge

# The published strengths of brightness. Since they are declared, the review judges them all.
stress:
  perturbations: {brightness: [0.6, 0.8, 1.3, 1.7]}
  label_judge: *judge
