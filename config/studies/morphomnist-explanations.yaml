# Explains an ordinary digit classifier towards all nine other digits, with the ablation of
# Vaeth et al. (2023), at a budget for two CPU cores.
#   snakemake --cores 2 --configfile config/studies/morphomnist-explanations.yaml --config data_root=DIR
name: morphomnist-explanations

dataset:
  format: morphomnist
  root: data/morphomnist
  window: 32
  image_size: 32
  split: {train: 0.8, val: 0.05, test: 0.15}

audits: [explanations]

models:
  - name: ordinary
    width: 24
    training: {epochs: 12, batch_size: 64, learning_rate: 0.005}

# The sampler's defaults were chosen on validation images: `explanations: {split: val}`.
explanations:
  ablation: true
  images: 10
  diffusion: {width: 24, steps: 5000, batch_size: 32}
  guide:
    width: 24
    training: {epochs: 20, batch_size: 64, learning_rate: 0.005, adversarial: {radius: 1.5, steps: 3}}
  oracles:
    - name: wide
      width: 32
      training: {epochs: 15, batch_size: 64, learning_rate: 0.005}
    - name: fine
      arch: fine_cnn
      width: 12
      training: {epochs: 12, batch_size: 64, learning_rate: 0.005}
