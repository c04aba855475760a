# The counterfactual benchmark of Melistas et al. (NeurIPS 2024) on Morpho-MNIST, at a budget for
# two CPU cores. With the `t10k-` files alone, they are split into 8,000, 500 and 1,500 images.
#   snakemake --cores 2 --configfile config/studies/morphomnist.yaml --config data_root=DIR
name: morphomnist

dataset:
  format: morphomnist
  root: data/morphomnist
  window: 32
  image_size: 32
  split: {train: 0.8, val: 0.05, test: 0.15}

audits: [counterfactuals]

# In real images, thick digits are bright. A classifier trained only on those would confuse the two.
graph:
  thickness: {kind: continuous, augment: {peak: 0.25}}
  intensity: {kind: continuous, parents: [thickness], range: [64, 255], measure: intensity}
  digit: {attribute: label, augment: {peak: 0.25}}

# These settings were chosen on validation images: `counterfactuals: {split: val}`.
generators:
  - {kind: vae, latents: 24, beta: 8, steps: 3500, batch_size: 64, learning_rate: 0.003,
     temperature: 0.1, fine_tuning: {steps: 600, learning_rate: 0.001, slack: 0.1}}
  - {kind: hvae, width: 24, beta: 8, steps: 4000, learning_rate: 0.004, detail: true,
     temperature: 0.1, fine_tuning: {steps: 1200, learning_rate: 0.0015, slack: 0.2}}
  - {kind: gan, steps: 2500, batch_size: 64, temperature: 0}
  - {kind: flow, width: 24, steps: 4000, batch_size: 32, solver_steps: 10,
     noise_levels: [0.05, 40], guidance: {digit: 1.5}, fine_tuning: {steps: 250, batch_size: 12}}

judge:
  arch: fine_cnn
  width: 12
  training: {epochs: 20, batch_size: 64, learning_rate: 0.005}

predictor:
  width: 24
  training: {epochs: 25, batch_size: 64, learning_rate: 0.005}

counterfactuals: {composition_images: 1500}
