"""Trains on a data set in a bucket, saves a checkpoint there, and resumes from it: python train.py BUCKET"""

import sys

import crowfly
import torch
from crowfly.torch import MapDataset, Sample, StorageReader, StorageWriter
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save
from torch.utils.data import DataLoader


def decode(sample: Sample) -> torch.Tensor:
    return torch.tensor(list(sample.read())) / 255


def main(bucket: str) -> None:
    s3 = crowfly.client("s3")
    for number in range(64):
        s3.put_object(Bucket=bucket, Key=f"train/{number}", Body=bytes([number] * 16))

    model = torch.nn.Linear(16, 16)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    dataset = MapDataset.from_prefix(f"s3://{bucket}/train/", transform=decode, client=s3)
    for batch in DataLoader(dataset, batch_size=16, shuffle=True, num_workers=2):
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()
    save(model.state_dict(), storage_writer=StorageWriter(f"s3://{bucket}/checkpoint", client=s3))

    resumed = torch.nn.Linear(16, 16)
    load(resumed.state_dict(), storage_reader=StorageReader(f"s3://{bucket}/checkpoint", client=s3))
    print(f"{len(dataset)} samples; the weights came back: {torch.equal(resumed.weight, model.weight)}")


if __name__ == "__main__":
    main(sys.argv[1])
