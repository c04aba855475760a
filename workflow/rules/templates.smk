# Every rule that runs a step is made from the template of its kind of work, with `use rule`.
RUN_STEP = "{params.command} --log {log:q} --job {params.job:q}"


rule _step:
    log:
        "<study>/logs/step.log",
    conda:
        TORCH_ENVIRONMENT
    params:
        job=None,
        command=command,
    shell:
        RUN_STEP


use rule _step as _tables with:
    conda:
        "../../envs/tables.yaml"
    threads: requests.threads("tables")
    resources:
        **requests.of("tables"),


use rule _step as _scores with:
    conda:
        "../../envs/tables.yaml"
    threads: requests.threads("scores")
    resources:
        **requests.of("scores"),


use rule _step as _decoding with:
    conda:
        "../../envs/tables.yaml"
    threads: requests.threads("decoding")
    resources:
        **requests.of("decoding"),


use rule _step as _importing with:
    threads: requests.threads("importing")
    resources:
        **requests.of("importing"),


use rule _step as _inference with:
    threads: requests.threads("inference")
    resources:
        **requests.of("inference"),


use rule _step as _training with:
    threads: requests.threads("training")
    resources:
        **requests.of("training"),


use rule _step as _encoding with:
    threads: requests.threads("encoding")
    resources:
        **requests.of("encoding"),


use rule _step as _describing with:
    threads: requests.threads("describing")
    resources:
        **requests.of("describing"),
