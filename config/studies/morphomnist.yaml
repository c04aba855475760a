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

# In real images, thick digits are bright. A judge that saw only those would read one from the other.
graph:
  thickness: {kind: continuous, augment: {peak: 0.25}}
  intensity: {kind: continuous, parents: [thickness], range: [64, 255], measure: intensity}
  digit: {attribute: label, augment: {peak: 0.25}}

generators:
  - {kind: vae, steps: 30, temperature: 0.1}
  - {kind: hvae, steps: 30, temperature: 0.1}
  - {kind: gan, steps: 30, temperature: 0}
  - {kind: flow, width: 4, steps: 30, solver_steps: 2}

judge:
  arch: fine_cnn
  width: 8
  training: {epochs: 1, batch_size: 64, learning_rate: 0.005}
