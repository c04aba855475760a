# No Finding across five hospitals, each a folder in DIR. Needs a GPU.
#   snakemake --cores N --configfile config/studies/no-finding.yaml --config data_root=DIR
name: no-finding

dataset:
  root: data
  parts:
    - name: mimic
      format: mimic-cxr
      root: mimic-cxr-jpg
      filters: [{column: ViewPosition, keep: [PA, AP]}]
    - name: chexpert
      format: chexpert
      root: chexpert
      attributes: {sex: {map: {Male: M, Female: F, Unknown: null}}}
      filters: [{column: AP/PA, keep: [PA, AP]}]
    - name: nih
      format: nih
      root: nih-chestxray14
    - name: padchest
      format: padchest
      root: padchest
      attributes: {view: {map: {AP_horizontal: AP}}}
      filters: [{attribute: view, keep: [PA, AP]}]
    - name: vindr
      format: vindr-cxr
      root: vindr-cxr
  image_size: 224
  channels: grey

shifts:
  - attribute: domain
    hold_out_each: [mimic, chexpert, nih, padchest, vindr]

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
