# Pleural effusion in CheXpert (Irvin et al., AAAI 2019). Needs a GPU.
#   snakemake --cores N --configfile config/studies/chexpert.yaml --config data_root=DIR
name: chexpert

dataset:
  format: chexpert
  root: data/chexpert
  columns: {label: Pleural Effusion}
  classes: {other: [0], effusion: [1]}
  uncertain: drop
  blank: negative
  filters:
    - {column: AP/PA, keep: [PA, AP]}
  image_size: 224

shifts:
  - {attribute: view, source: [PA], target: [AP]}
  - {attribute: sex, source: [Male], target: [Female]}

models:
  - name: resnet50
    arch: resnet50
    pretrained: true
    training: {epochs: 10, learning_rate: 0.0001, weight_decay: 0.0001, augment: {flip: true}}

shortcut:
  markers: [side]
