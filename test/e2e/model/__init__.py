"""Random operations on the gateway and on a model of S3, whose answers must agree."""
