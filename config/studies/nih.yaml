# Pleural effusion against "No Finding" in NIH ChestX-ray14 (Wang et al., CVPR 2017).
#   snakemake --cores 2 --configfile config/studies/nih.yaml --config data_root=DIR
name: nih

dataset:
  format: nih
  root: data/nih-chestxray14
  classes:
    no_finding: [No Finding]
    effusion: [Effusion]
  image_size: 64

shifts:
  - {attribute: view, source: [PA], target: [AP]}
  - {attribute: sex, source: [M], target: [F]}

models:
  - name: small
    training:
      epochs: 25
      augment: {flip: true}

shortcut:
  markers: [side]

# The reading of sex should depend on neither exposure nor framing, which come with the view.
graph:
  view: binary
  sex:
    kind: binary
    augment: {flip: true, brightness: 0.2, contrast: 0.4, rotate: 7, scale: 0.12}

generators:
  - {kind: flow, steps: 2500, augment: {shift: 0.04}, solver_steps: 8, noise_levels: [0.1, 6],
     fine_tuning: {steps: 160, batch_size: 8, learning_rate: 0.0001, slack: 0.02}}

judge:
  training: &reader {epochs: 50, augment: {flip: true}}

predictor:
  width: 24
  training: *reader

counterfactuals: {composition_images: 64, reversibility_images: 16}

oodselect:
  zoo: {runs: 100}
