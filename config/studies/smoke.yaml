# Takes the synthetic phantom through the pipeline at a tiny budget, to test the machinery.
# Its numbers mean little.
name: smoke

dataset:
  format: phantom
  image_size: 32
  phantom: {patients: 500}

shifts:
  - {attribute: scanner, source: [A], target: [B]}

models:
  - name: small
    width: 8
    training: {epochs: 8}

review: {images: 40, generator: {steps: 100, width: 4}}

shortcut:
  markers: [{name: corner, size: 0.15}]
  inject_p: [0, 100]

generators:
  - {name: vae, kind: vae, width: 8, steps: 150, fine_tuning: {steps: 10}}
  - {name: truth, kind: phantom}

judge:
  width: 8
  input: {size: 48}
  training: {epochs: 4}

predictor:
  width: 4
  training: {epochs: 2}

counterfactuals: {minimality_steps: 30}

stress:
  label_judge: {width: 8, training: {epochs: 40, augment: {}, learning_rate: 0.005}}

explanations:
  inject_p: 100
  cone: false
  images: 6
  sampling: {steps: 20}
  diffusion: {width: 8, steps: 60}
  oracles: {name: narrow, width: 6, training: {epochs: 2}}

oodselect:
  trials: 2
  permutations: 3
  zoo: {runs: 15, runs_per_job: 15, checkpoints: 2, steps_per_checkpoint: 30}
