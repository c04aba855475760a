# OODSelect on all seven diagnoses of HAM10000, with a transfer zoo of 1,000 models.
#   snakemake --cores 2 --configfile config/studies/ham10000-zoo.yaml --config data_root=DIR
name: ham10000-zoo

dataset:
  format: ham10000
  root: data/ham10000
  classes: {nv: nv, mel: mel, bkl: bkl, bcc: bcc, akiec: akiec, vasc: vasc, df: df}
  image_size: 96

# From Vienna to a practice in Queensland.
shifts:
  - {attribute: site, source: [vidir_modern, vidir_molemax, vienna_dias], target: [rosendahl],
     name: queensland}

audits: [oodselect]

oodselect:
  zoo:
    runs: 125
    networks:
      - {arch: resnet18.a1_in1k, pretrained: true, family: resnet18}
      - {arch: resnet50.a1_in1k, pretrained: true, family: resnet50}
