# For the pytorch suite and scripts/bench --python. This build of PyTorch is a download of under 200 MB, where PyPI's
# cannot be imported without gigabytes of CUDA.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch=*=cpu_generic*
  - numpy
  - pip
  - pip:
      - accelerate
      - boto3[crt]>=1.40
      - fsspec
      - huggingface_hub
      - nvidia-cuda-runtime-cu12
      - obstore
      - pytest>=8
      - pytest-timeout
      - pytest-xdist
      - s3torchconnector[dcp]
      - safetensors
      - tensorboard
      - torchdata
      - transformers
