# The design of Vaeth et al. (arXiv:2308.06100) on ImageNet, as <split>/<class>/ folders. Needs GPUs,
# and the unconditional 256 px model of Dhariwal and Nichol as a diffusers pipeline in a folder.
#   snakemake --cores N --configfile config/studies/imagenet-explanations.yaml --config data_root=DIR
name: imagenet-explanations

dataset:
  format: folders
  root: data/imagenet
  layout: split/class
  split_map: {val: test}
  image_size: 256
  resize: crop
  classes:
    cheetah: n02130308
    leopard: n02128385
    tiger: n02129604
    chesapeake_retriever: n02099849
    golden_retriever: n02099601
    labrador_retriever: n02099712
    mashed_potato: n07711569
    guacamole: n07583066
    carbonara: n07831146
    coral_reef: n09256479
    alp: n09193705
    cliff: n09246464
    volcano: n09472597
    burrito: n07880968
    pizza: n07873807

audits: [explanations]

# Each gets a new head for these classes, where the authors keep that of all 1,000.
models:
  - name: robust
    arch: resnet50
    pretrained: true
    input: &input {size: 224}
    training: &robust {epochs: 30, learning_rate: 0.0003, adversarial: {radius: 3, steps: 7}}
  - {name: alexnet, arch: torchvision/alexnet, pretrained: true, input: *input,
     training: &head {frozen: true}}
  - {name: noise_trained, arch: resnet50, pretrained: true, input: *input,
     training: {learning_rate: 0.0003, augment: {noise: 0.5}}}
  - {name: convnext, arch: convnext_large, pretrained: true, input: *input, training: *head}
  - {name: swin, arch: swin_base_patch4_window7_224, pretrained: true, input: *input,
     training: *head}
  - {name: self_supervised, arch: vit_base_patch16_224.dino, pretrained: true, input: *input,
     training: *head}

explanations:
  ablation: true
  images: 50
  draws: 1
  pairs:
    - {name: near, source: cheetah, target: leopard}
    - {name: near, source: chesapeake_retriever, target: golden_retriever}
    - {name: near, source: mashed_potato, target: guacamole}
    - {name: near, source: coral_reef, target: alp}
    - {name: near, source: alp, target: volcano}
    - {name: near, source: burrito, target: pizza}
    - name: far
      source: [cheetah, chesapeake_retriever, mashed_potato, coral_reef, alp, burrito]
      target: [leopard, golden_retriever, guacamole, alp, volcano, pizza, tiger, labrador_retriever,
               carbonara, cliff, burrito]
  sampling: {steps: 200, start: 0.5, class_weight: 0.1, distance_weight: 0.15, push_by: mean}
  diffusion: {pretrained: models/imagenet-256-unconditional}
  guide: {arch: resnet50, pretrained: true, input: *input, training: *robust}
  # The robust model is left out: it is too like the guide.
  oracles: [alexnet, noise_trained, convnext, swin]

counterfactuals: {inception: true, lpips: true}
