# Pneumonia against No Finding in MIMIC-CXR-JPG (Johnson et al., 2019). Needs a GPU.
#   snakemake --cores N --configfile config/studies/mimic-cxr.yaml --config data_root=DIR
name: mimic-cxr

dataset:
  format: mimic-cxr
  root: data/mimic-cxr-jpg
  columns: {label: Pneumonia}
  classes: {normal: [0], pneumonia: [1]}
  uncertain: drop
  blank: no_finding  # A report that is silent on pneumonia is negative only if it found nothing.
  filters:
    - {column: ViewPosition, keep: [PA, AP]}
  image_size: 224
  split: {train: 0.7, val: 0.2, test: 0.1}

shifts:
  - {attribute: view, source: [PA], target: [AP]}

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
      augment: {flip: true, shift: 0, crop: 0.8}
  - {<<: *model, name: scratch, pretrained: false}

shortcut:
  markers: [side]
