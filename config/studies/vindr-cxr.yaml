# Cardiomegaly in VinDr-CXR (Nguyen et al., Scientific Data 2022). Needs a GPU.
#   snakemake --cores N --configfile config/studies/vindr-cxr.yaml --config data_root=DIR
name: vindr-cxr

dataset:
  format: vindr-cxr
  root: data/vindr-cxr
  columns: {label: majority}  # Or `any`, for what one reader of three saw.
  classes:
    no_finding: [No finding]
    cardiomegaly: [Cardiomegaly]
  image_size: 224

shifts:
  - {attribute: sex, source: [M], target: [F]}

models:
  - name: resnet50
    arch: resnet50
    pretrained: true
    training: {epochs: 10, learning_rate: 0.0001, weight_decay: 0.0001, augment: {flip: true}}

shortcut:
  markers: [side]
