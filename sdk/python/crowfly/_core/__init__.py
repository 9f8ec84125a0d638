"""Reads and writes through the C++ SDK. It imports no adapter, and needs no boto3."""
