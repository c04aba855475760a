# Pretrained weights. These are the only rules that download anything.


rule fetch_weights:
    output:
        weights="<study>/models/pretrained/{weights}.safetensors",
    log:
        "<study>/logs/fetch_weights/{weights}.log",
    localrule: True
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("importing")
    resources:
        **needs.of("importing"),
    params:
        job=job("fetch_weights", network=pretrained_network, watching=local_weights_hash),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule fetch_standard:
    output:
        weights="<study>/models/{standard}.safetensors",
    log:
        "<study>/logs/fetch_standard/{standard}.log",
    wildcard_constraints:
        standard=any_of(QUALITY.standards),
    priority: 2
    localrule: True
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("importing")
    resources:
        **needs.of("importing"),
    params:
        job=job(
            "fetch_standard", name=wildcard("standard"), file=standard_file, watching=standard_hash
        ),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"


rule fetch_model:
    output:
        note="<study>/models/hub/{model}.txt",
    log:
        "<study>/logs/fetch_model/{model}.log",
    localrule: True
    conda:
        "../../envs/torch.yaml"
    threads: needs.threads("importing")
    resources:
        **needs.of("importing"),
    params:
        job=job("fetch_model", name=hub_name, watching=hub_folder_state, is_outdated=hub_moved_on),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
