# Melanoma against nevus in the ISIC 2019 training set. Needs a GPU.
#   snakemake --cores N --configfile config/studies/isic2019.yaml --config data_root=DIR
name: isic2019

dataset:
  format: isic2019
  root: data/isic2019
  classes:
    nevus: [NV]
    melanoma: [MEL]
  image_size: 224
  split: {train: 0.7, val: 0.2, test: 0.1}

# From the images of HAM10000 to those from Barcelona.
shifts:
  - {attribute: site, source: [HAM], target: [BCN]}

models:
  - &model
    name: pretrained
    arch: resnet50
    pretrained: true
    seeds: [0, 1, 2]
    training:
      epochs: 10
      learning_rate: 0.0001
      weight_decay: 0.0001
      monitor: accuracy
      augment:
        {flip: true, shift: 0, crop: 0.8, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.05}
  - {<<: *model, name: scratch, pretrained: false}

shortcut:
  markers: [{kind: ruler, opacity: 0.3}]
