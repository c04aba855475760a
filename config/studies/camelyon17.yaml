# Tumour in lymph node patches: WILDS Camelyon17 (Koh et al., ICML 2021). Needs a GPU.
#   snakemake --cores N --configfile config/studies/camelyon17.yaml --config data_root=DIR
name: camelyon17

dataset:
  format: camelyon17
  root: data/camelyon17_v1.0
  image_size: 96

shifts:
  - {attribute: center, source: [0, 3, 4], target: [2]}

models:
  - name: resnet50
    arch: resnet50
    pretrained: true
    training: {epochs: 10, learning_rate: 0.0001, weight_decay: 0.0001, augment: {flip: true}}
