"""Nodes of two GPU models, and pods for them."""

from collections import Counter

from shim.sandbox.objects import GPU, node
from tests.planner.builders import replicas

MODEL = "nvidia.com/gpu.product"
H100, L4 = f"{GPU}@{MODEL}=H100", f"{GPU}@{MODEL}=L4"


def machines(model, count, gpus=4, first=0):
    names = (f"{model.lower()}-{number}" for number in range(first, first + count))
    return [node(name, 64, labels={MODEL: model}, resources={GPU: gpus}) for name in names]


def on(model="", gpus=1):
    """The fields of a pod that asks for GPUs of that model, or of any."""
    return {"requests": {GPU: gpus}, "nodeSelector": {MODEL: model} if model else {}}


def jobs(stem, count, queue, model="", gpus=1, **fields):
    return replicas(stem, count, queue, **on(model, gpus), **fields)


def models(sim, stem=""):
    """How many of these pods run on each model."""
    nodes = (name for pod, name in sim.placements().items() if pod.startswith(stem))
    return Counter(sim.get(name, "Node")["metadata"]["labels"].get(MODEL) for name in nodes)
