# Land use in satellite images: WILDS FMoW (Koh et al., ICML 2021). Needs a GPU.
#   snakemake --cores N --configfile config/studies/fmow.yaml --config data_root=DIR
name: fmow

dataset:
  format: fmow
  root: data/fmow_v1.1
  image_size: 224

shifts:
  - {attribute: region, source: [Americas, Asia, Europe, Oceania], target: [Africa]}

models:
  - name: resnet50
    arch: resnet50
    pretrained: true
    training: {epochs: 10, learning_rate: 0.0001, weight_decay: 0.0001, augment: {flip: true}}

audits: [oodselect]
