# Melanoma against nevus in HAM10000 (Tschandl, Rosendahl and Kittler, Scientific Data 2018).
#   snakemake --cores 2 --configfile config/studies/ham10000.yaml --config data_root=DIR
name: ham10000

dataset:
  format: ham10000
  root: data/ham10000
  classes:
    nevus: [nv]
    melanoma: [mel]
  image_size: 64

# From the current dermatoscopes in Vienna to a practice in Queensland.
shifts:
  - {attribute: site, source: [vidir_modern], target: [rosendahl]}

models:
  - name: small
    training:
      epochs: 15
      augment: {flip: true}

# An opaque ruler sways even a model that never saw one, which would spoil the control.
shortcut:
  markers: [{kind: ruler, opacity: 0.3}]

counterfactuals: {composition_images: 64, reversibility_images: 16}

oodselect:
  zoo: {runs: 50}
