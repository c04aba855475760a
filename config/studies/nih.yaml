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
    training: &training
      epochs: 25
      augment: {flip: true}

shortcut:
  markers: [side]

judge:
  training: *training

generators:
  - {name: vae, steps: 3000}

oodselect:
  zoo: {runs: 100}
