"""The example of photographs, in a DataLoader that decodes by Pillow and by torchvision."""

import itertools

import torch
import webdataset
from harness import ROOT, Daemon
from torchvision.io import decode_jpeg
from torchvision.transforms import v2


def by_torchvision(data):
    return decode_jpeg(torch.frombuffer(bytearray(data), dtype=torch.uint8))


def first_batches(url, decoder):
    crop = v2.Compose([v2.ToImage(), v2.CenterCrop(224)])
    samples = webdataset.WebDataset(url, shardshuffle=False).decode(decoder)
    pairs = samples.to_tuple("image.jpg", "label.npy").map_tuple(crop, int)
    loader = torch.utils.data.DataLoader(
        pairs, batch_size=16, num_workers=2, multiprocessing_context="fork"
    )
    return torch.cat([images for images, _ in itertools.islice(loader, 4)])


def test_both_decoders_give_the_same_batches():
    with Daemon("--device", "cpu", "--manifests", ROOT / "examples") as daemon:
        url = f"{daemon.url}/v1/s3/photos/000/{{000..001}}.tar"
        pillow = first_batches(url, "pil")
        torchvision = first_batches(url, webdataset.handle_extension("jpg", by_torchvision))
    assert pillow.shape == (64, 3, 224, 224) and torch.equal(pillow, torchvision)
    assert len(pillow.flatten(1).unique(dim=0)) == 64
