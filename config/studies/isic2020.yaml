# Melanoma in the ISIC 2020 training set (Rotemberg et al., Scientific Data 2021). Needs a GPU.
#   snakemake --cores N --configfile config/studies/isic2020.yaml --config data_root=DIR
name: isic2020

dataset:
  format: isic2020
  root: data/isic2020
  attributes:
    age: {bins: [55], names: [younger, older]}
  image_size: 224

shifts:
  - {attribute: sex, source: [male], target: [female]}
  - {attribute: age, source: [younger], target: [older]}

models:
  - name: resnet50
    arch: resnet50
    pretrained: true
    training: {epochs: 10, learning_rate: 0.0001, weight_decay: 0.0001, augment: {flip: true}}

shortcut:
  markers: [{kind: ruler, opacity: 0.3}]
