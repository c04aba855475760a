use rule _tables as measure_brightness with:
    input:
        images="<study>/images.npy",
    output:
        levels="<study>/brightness/levels.parquet",
    log:
        "<study>/logs/measure_brightness.log",
    params:
        job=job("brightness.measure"),
