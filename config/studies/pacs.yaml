# Objects in four styles: PACS (Li et al., ICCV 2017), as <domain>/<class>/ folders. Needs a GPU.
#   snakemake --cores N --configfile config/studies/pacs.yaml --config data_root=DIR
name: pacs

dataset:
  format: folders
  root: data/PACS
  layout: domain/class
  image_size: 224

shifts:
  - {attribute: domain, source: [art_painting, cartoon, photo], target: [sketch]}

models:
  - name: resnet50
    arch: resnet50
    pretrained: true
    training: {epochs: 10, learning_rate: 0.0001, weight_decay: 0.0001, augment: {flip: true}}

audits: [oodselect]
