# Pretrained weights. This is the only rule that downloads anything.


rule fetch_weights:
    output:
        weights="<study>/models/pretrained/{weights}.safetensors",
    log:
        "<study>/logs/fetch_weights/{weights}.log",
    localrule: True
    conda:
        "../../envs/torch.yaml"
    params:
        job=job("fetch_weights", network=pretrained_network, watching=local_weights_hash),
        command=command,
    shell:
        "{params.command} --log {log:q} --job {params.job:q}"
