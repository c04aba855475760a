# Which architectures lean on a marker? Effusion in NIH ChestX-ray14, at a size for two cores.
#   snakemake --cores 2 --configfile config/studies/nih-architectures.yaml --config data_root=DIR
name: nih-architectures

dataset:
  format: nih
  root: data/nih-chestxray14
  classes:
    no_finding: [No Finding]
    effusion: [Effusion]
  image_size: 64

models:
  - &model
    name: resnet-scratch
    arch: resnet18.a1_in1k
    seeds: [0, 1, 2]
    training: {epochs: 5, learning_rate: 0.0005, augment: {flip: true}}
  - {<<: *model, name: resnet-pretrained, pretrained: true}
  - {<<: *model, name: densenet, arch: densenet121}
  - {<<: *model, name: vit, arch: vit_tiny_patch16_224}

shortcut:
  markers: [side]
  inject_p: [0, 25, 100]
