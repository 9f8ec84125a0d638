"""The Python package beside boto3, obstore and s3torchconnector. compare_libraries.py runs these."""
