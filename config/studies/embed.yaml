# Breast density in EMBED (Jeong et al., Radiology: Artificial Intelligence 2023). Needs a GPU.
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
  largest_region: true
  split: {train: 0.75, val: 0.03, test: 0.22}

shifts:
  - {attribute: scanner, source: [Selenia Dimensions], target: [Senograph 2000D], name: senograph}
  - {attribute: scanner, source: [Selenia Dimensions], target: [Lorad Selenia], name: lorad}
  - {attribute: scanner, source: [Selenia Dimensions], target: [Clearview CSm], name: clearview}
  - {attribute: view, source: [CC], target: [MLO]}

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

generators:
  - {kind: hvae, prior: mediator, width: 32, steps: 100000, batch_size: 16, learning_rate: 0.001}
