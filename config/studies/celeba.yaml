# The simple graph of Melistas et al. (NeurIPS 2024) on CelebA (Liu et al., ICCV 2015). It needs a
# GPU, and the `perceptual` extra.
#   snakemake --cores 8 --configfile config/studies/celeba.yaml --config data_root=DIR
name: celeba

dataset:
  format: celeba
  root: data/celeba
  window: 150
  image_size: 64

audits: [counterfactuals]

graph:
  smiling: {kind: binary, attribute: label}
  eyeglasses: binary

generators:
  - &shared {kind: vae, width: 64, steps: 100000, batch_size: 128, learning_rate: 0.001,
             augment: {flip: true, shift: 0}, temperature: 0.1}
  - {<<: *shared, kind: hvae, fine_tuning: {steps: 5000, learning_rate: 0.0001}}
  - {<<: *shared, kind: gan, learning_rate: 0.0001, latents: 512, temperature: 0}
  - {<<: *shared, kind: flow, temperature: 0}

judge:
  arch: fine_cnn
  training: {epochs: 10, batch_size: 128, augment: {flip: true}}

counterfactuals: {inception: true, lpips: true, composition_images: 5000, minimality_steps: 20000}
