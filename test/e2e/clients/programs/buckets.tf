terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
  backend "s3" {
    key            = "state"
    use_path_style = true
    use_lockfile   = true
  }
}

variable "endpoint" {}
variable "name" {}
variable "team" {}

provider "aws" {
  s3_use_path_style = true
  endpoints {
    s3        = var.endpoint
    s3control = var.endpoint
    sts       = var.endpoint
    iam       = var.endpoint
  }
  assume_role {
    role_arn     = "arn:aws:iam::000000000001:role/terraform"
    session_name = "test"
  }
}

data "aws_caller_identity" "me" {}

resource "aws_s3_bucket" "it" {
  bucket              = var.name
  force_destroy       = true
  object_lock_enabled = true
  tags                = { team = var.team }
}

resource "aws_s3_bucket_versioning" "it" {
  bucket = aws_s3_bucket.it.id
  versioning_configuration {
    status     = "Enabled"
    mfa_delete = "Disabled"
  }
}

resource "aws_s3_bucket_server_side_encryption_configuration" "it" {
  bucket = aws_s3_bucket.it.id
  rule {
    bucket_key_enabled       = true
    blocked_encryption_types = ["NONE"]
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_public_access_block" "it" {
  bucket              = aws_s3_bucket.it.id
  block_public_policy = true
}

resource "aws_s3_bucket_ownership_controls" "it" {
  bucket = aws_s3_bucket.it.id
  rule {
    object_ownership = "BucketOwnerEnforced"
  }
}

resource "aws_s3_bucket_acl" "it" {
  bucket = aws_s3_bucket.it.id
  acl    = "private"
}

resource "aws_s3_bucket_cors_configuration" "it" {
  bucket = aws_s3_bucket.it.id
  cors_rule {
    allowed_methods = ["GET"]
    allowed_origins = ["*"]
  }
}

resource "aws_s3_bucket_policy" "it" {
  bucket = aws_s3_bucket.it.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = "*"
      Action    = ["s3:GetObject", "s3:RestoreObject"]
      Resource  = "${aws_s3_bucket.it.arn}/*"
      Condition = { NumericLessThan = { "s3:TlsVersion" = "1.2" } }
    }]
  })
}

resource "aws_s3_bucket_notification" "it" {
  bucket = aws_s3_bucket.it.id
}

resource "aws_s3_bucket_request_payment_configuration" "it" {
  bucket = aws_s3_bucket.it.id
  payer  = "BucketOwner"
}

resource "aws_s3_bucket_accelerate_configuration" "it" {
  bucket = aws_s3_bucket.it.id
  status = "Suspended"
}

resource "aws_s3_bucket_lifecycle_configuration" "it" {
  bucket                                 = aws_s3_bucket.it.id
  transition_default_minimum_object_size = "varies_by_storage_class"
  rule {
    id     = "scratch"
    status = "Enabled"
    filter {
      and {
        tags = { kind = "scratch" }
      }
    }
    expiration {
      days = 7
    }
  }
}

resource "aws_s3_object" "it" {
  bucket        = aws_s3_bucket_server_side_encryption_configuration.it.bucket
  key           = "team"
  content       = var.team
  storage_class = "REDUCED_REDUNDANCY"
  tags          = { team = var.team }
}

output "caller" {
  value = data.aws_caller_identity.me.arn
}
