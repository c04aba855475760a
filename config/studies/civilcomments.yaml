# Toxic comments: WILDS CivilComments (Koh et al., ICML 2021). Needs the extra `text`, and a GPU.
#   snakemake --cores N --configfile config/studies/civilcomments.yaml --config data_root=DIR
name: civilcomments

dataset:
  format: civilcomments
  root: data/civilcomments_v1.0

shifts:
  - attribute: identity
    hold_out_each: [male, female, LGBTQ, christian, muslim, other_religions, black, white]

audits: [oodselect]

oodselect:
  zoo:
    runs: 100
    steps_per_checkpoint: 500
    encoders:
      - distilbert/distilbert-base-uncased
      - google-bert/bert-base-uncased
      - google-bert/bert-base-cased
      - FacebookAI/roberta-base
