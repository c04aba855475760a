# For the rules that read only tables and image files.
channels:
  - conda-forge
dependencies:
  - python >=3.11
  - charset-normalizer >=3.4
  - imagecodecs >=2024.12
  - jinja2 >=3.1
  - matplotlib-base >=3.9
  - narwhals >=2.0
  - nibabel >=5.3
  - numpy >=2.0
  - openpyxl >=3.1.5
  - optuna >=4.0
  - pandas >=3.0
  - pillow >=11.3
  - pyarrow >=19.0.1
  - pydantic >=2.12,<3
  - pydicom >=3.0,<4
  - pyyaml >=6.0
  - scikit-learn >=1.6
  - scipy >=1.14
  - tifffile >=2024.8
  - xlrd >=2.0
  - pip
  - pip:
      - simplejpeg >=1.8
