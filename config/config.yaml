# The built-in study. Its images are synthetic, and it downloads nothing.
# Every key is described in config/README.md.
# The phantom is easy to learn, so its images are smaller and its networks train less than by default.
name: phantom

dataset:
  format: phantom
  image_size: 48

# Models are trained on the source and see the target only when they are tested.
shifts:
  - {attribute: scanner, source: [A], target: [B]}

models:
  - {name: small, arch: small_cnn, training: {epochs: 6}}

shortcut: {inject_p: [0, 25, 100]}

# The phantom knows its true counterfactuals, so the learned ones can be compared with them.
generators:
  - {name: local, kind: local, steps: 300}
  - {name: truth, kind: phantom}

# A small run that explains the decisions of the unmarked model and of the fully marked one.
explanations:
  inject_p: [0, 100]
  images: 14
  sampling: {steps: 50}
  diffusion: {steps: 600}
  guide: {width: 12, training: {epochs: 4}}
  oracles: [{name: wide, width: 20, training: {epochs: 5}}]

review: {generator: {steps: 200}}
judge: {training: {epochs: 4}}
stress: {label_judge: {training: {epochs: 10}}}
counterfactuals: {composition_images: 64, reversibility_images: 16, minimality_steps: 200}
oodselect: {zoo: {runs: 15, runs_per_job: 15, checkpoints: 3, steps_per_checkpoint: 80}}
