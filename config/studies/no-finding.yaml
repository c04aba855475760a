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
  - {attribute: domain, source: [mimic, chexpert, nih, padchest], target: [vindr]}

models:
  - name: resnet50
    arch: resnet50
    pretrained: true
    training: {epochs: 10, learning_rate: 0.0001, weight_decay: 0.0001, augment: {flip: true}}

audits: [oodselect]
