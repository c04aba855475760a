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

# An edit of appearance cannot change the sex.
review: {redraw: view}

shortcut:
  markers: [side]

# The classifier of sex should ignore exposure and framing, which vary with the view.
graph:
  view: binary
  sex:
    kind: binary
    augment: {flip: true, brightness: 0.2, contrast: 0.4, rotate: 7, scale: 0.12}

# These settings were chosen on patients outside the training and test splits.
generators:
  - {kind: flow, steps: 2500, augment: {shift: 0.04}, solver_steps: 8, noise_levels: [0.1, 6],
     guidance: {view: 1.5, sex: 4},
     fine_tuning: {steps: 400, batch_size: 8, learning_rate: 0.00015, slack: 0.03,
                   preservation: 0.15}}

# Sex is hard to predict at this size, so its classifier trains for longer.
judge:
  width: 28
  training: {epochs: 120, learning_rate: 0.004, keep: last, augment: {flip: true}}

predictor:
  training: {epochs: 150, keep: last, augment: {flip: true}}

counterfactuals: {composition_images: 64, reversibility_images: 16}

oodselect:
  zoo: {runs: 50}
