"""Trains a small network with PyTorch, for about so many seconds of CPU time."""

import sys
import time

import torch
from torch import nn

model = nn.Sequential(
    nn.Conv1d(1, 2, 3, padding=1),
    nn.Flatten(),
    nn.Linear(512, 512),
    nn.ReLU(),
    nn.Linear(512, 10),
)
optimizer = torch.optim.Adam(model.parameters())


def step():
    optimizer.zero_grad()
    scores = model(torch.randn(128, 1, 256))
    nn.functional.cross_entropy(scores, torch.randint(10, (128,))).backward()
    optimizer.step()


end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    step()
