# The built-in study. Its images are synthetic, and it downloads nothing.
# Every key is described in config/README.md.
name: phantom

dataset:
  format: phantom
  image_size: 64

# Models are trained on the source and see the target only when they are tested.
shifts:
  - {attribute: scanner, source: [A], target: [B]}

models:
  - {name: small, arch: small_cnn}

shortcut: {inject_p: [0, 25, 100]}

# The phantom knows its true counterfactuals, so the learned ones can be compared with them.
generators:
  - {name: local, kind: local, steps: 600}
  - {name: truth, kind: phantom}

# A small run that explains the decisions of the unmarked model and of the fully marked one.
explanations:
  inject_p: [0, 100]
  images: 14
  sampling: {steps: 60}
  diffusion: {steps: 750}
  guide: {width: 12, training: {epochs: 6}}
  oracles: [{name: wide, width: 20, training: {epochs: 8}}]

# The phantom is easy to learn, so these networks train less than by default.
review: {generator: {steps: 300}}
counterfactuals: {composition_images: 64, reversibility_images: 16, minimality_steps: 200}
oodselect: {zoo: {checkpoints: 3, steps_per_checkpoint: 45}}
