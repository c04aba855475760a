# Land use in satellite images: WILDS FMoW (Koh et al., ICML 2021). Needs a GPU.
#   snakemake --cores N --configfile config/studies/fmow.yaml --config data_root=DIR
name: fmow

dataset:
  format: fmow
  root: data/fmow_v1.1
  image_size: 224

shifts:
  - attribute: region
    hold_out_each: [Africa, Americas, Asia, Europe, Oceania]

audits: [oodselect]

# The authors train about 40 architectures, each frozen and in full. Add more here.
oodselect:
  zoo:
    runs: 50
    runs_per_job: 5
    checkpoints: 5
    steps_per_checkpoint: 1000
    networks:
      - {arch: resnet18, pretrained: true, mode: transfer}
      - {arch: resnet18, pretrained: true, mode: finetune}
      - {arch: resnet50, pretrained: true, mode: transfer}
      - {arch: resnet50, pretrained: true, mode: finetune}
      - {arch: densenet121, pretrained: true, mode: transfer}
      - {arch: densenet121, pretrained: true, mode: finetune}
      - {arch: convnext_tiny, pretrained: true, mode: transfer}
      - {arch: convnext_tiny, pretrained: true, mode: finetune}
      - {arch: vit_base_patch16_224, pretrained: true, mode: transfer}
      - {arch: vit_base_patch16_224, pretrained: true, mode: finetune}
