# The tools that set buckets up. The AWS provider is a download of 300 MB, so they have an environment of their own.
channels:
  - conda-forge
dependencies:
  - minio-client
  - opentofu
  - terraform-provider-aws
