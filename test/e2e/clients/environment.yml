# Debian has no s5cmd, and its rclone and restic are years old. The model streamer needs PyTorch 2: this build is a
# download of under 200 MB, where PyPI's cannot be imported without gigabytes of CUDA.
channels:
  - conda-forge
dependencies:
  - rclone
  - restic
  - s5cmd
  - pytorch=*=cpu_generic*
  - numpy
  - pip
  - pip:
      - runai-model-streamer[s3]
      - safetensors
